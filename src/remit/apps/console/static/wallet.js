// What every view may know: the wallet's settings, its holdings, and whether the service answers.

import { createContext, useContext } from "./preact.js";

export const Wallet = createContext();
export const useWallet = () => useContext(Wallet);

const isSame = (a, b) => (a.startsWith("0x") ? a.toLowerCase() === b?.toLowerCase() : a === b);

// The owner's own name for an address on a chain, if there is one.
export function contactAt({ contacts }, chain, address) {
  return Object.keys(contacts).find((name) => isSame(address, contacts[name][chain]));
}
