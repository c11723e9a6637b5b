// Forms whose mistakes are shown by the field, and whose input is never lost.

import { useAction } from "../api.js";
import { h, html, useEffect, useLayoutEffect, useRef, useState } from "../preact.js";
import { Problem } from "./layout.js";
import { sentence } from "./text.js";

// The values last as long as the tab, under `name`.
export function useForm(name, blank) {
  const [values, setValues] = useState(() => ({ ...blank, ...JSON.parse(sessionStorage.getItem(name)) }));
  const [edited, setEdited] = useState(null);
  const action = useAction();
  useLayoutEffect(() => sessionStorage.setItem(name, JSON.stringify(values)), [values]);
  function set(changes) {
    setValues((old) => ({ ...old, ...changes }));
    setEdited(action.error);
  }
  const error = edited === action.error ? undefined : action.error;
  return { ...action, name, values, error, wrongField: error?.field, set, clear: () => setValues(blank) };
}

// `fields` names the fields on screen. An error about any other is shown above the button.
export function Form({ form, fields, label, button, onSubmit, children }) {
  const element = useRef();
  useEffect(() => element.current.querySelector("[aria-invalid=true]")?.focus(), [form.error]);
  function submit(event) {
    event.preventDefault();
    form.act(onSubmit);
  }
  return html`
    <form ref=${element} class="stack" aria-label=${label} onSubmit=${submit}>
      ${children}
      ${!fields.includes(form.wrongField) && !form.error?.problems && html`<${Problem} error=${form.error} />`}
      <button class="primary" type="submit" aria-disabled=${form.busy}>${button}</button>
    </form>`;
}

export function Field({ form, name, label, hint, as = "input", children, ...attributes }) {
  const id = `${form.name}-${name}`;
  const mistake = form.wrongField === name && sentence(form.error.message.replace(`${form.error.field}: `, ""));
  const control = {
    id,
    name,
    value: form.values[name],
    onInput: ({ target }) => form.set({ [name]: target.value }),
    autocomplete: "off",
    autocapitalize: "off",
    spellcheck: false,
    "aria-invalid": Boolean(mistake),
    "aria-describedby": `${id}-note`,
    ...attributes,
  };
  return html`
    <div class="field">
      <label for=${id}>${label}</label>
      ${h(as, control, children)}
      <small id="${id}-note" class=${mistake ? "mistake" : "muted"} role=${mistake ? "alert" : null}>${mistake || hint}</small>
    </div>`;
}

export const options = (names) => names.map((name) => html`<option key=${name} value=${name}>${name}</option>`);
