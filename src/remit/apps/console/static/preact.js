// The vendored libraries, as a module. Preact sets every value as text or as an attribute, and the page's
// content security policy forbids parsing any string as HTML.

export const { createContext, h, render } = window.preact;
export const { useContext, useEffect, useErrorBoundary, useId, useLayoutEffect, useRef, useState } = window.preactHooks;
export const html = window.htm.bind(h);
