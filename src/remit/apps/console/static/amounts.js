// Amounts are decimal strings, and never pass through a float on their way to the screen.

const SIGNIFICANT_DIGITS = 5;

// Base units as whole tokens: whole("2500000", 6) is "2.5".
export function whole(units, decimals) {
  const digits = String(units).padStart(decimals + 1, "0");
  const point = digits.length - decimals;
  return `${digits.slice(0, point)}.${digits.slice(point)}`.replace(/\.?0*$/, "");
}

export const show = (units, token) => `${whole(units, token.decimals)} ${token.symbol}`;

export function sum(amounts) {
  const parts = amounts.map((amount) => amount.split("."));
  const decimals = Math.max(0, ...parts.map(([, fraction = ""]) => fraction.length));
  const units = parts.map(([integer, fraction = ""]) => BigInt(integer + fraction.padEnd(decimals, "0")));
  return whole(units.reduce((a, b) => a + b, 0n), decimals);
}

// Splits an amount into groups of thousands, the decimals worth reading, and the rest.
// Zeros after the point are not counted, so a small amount never reads as nothing.
export function split(amount) {
  const [integer, fraction = ""] = amount.split(".");
  const wanted = integer === "0" ? fraction.search(/[1-9]/) + SIGNIFICANT_DIGITS : SIGNIFICANT_DIGITS + 1 - integer.length;
  const kept = fraction.length > Math.max(wanted, 2) + 1 ? Math.max(wanted, 2) : fraction.length;
  return {
    groups: integer.split(/(?=(?:\d{3})+$)/),
    decimals: fraction && `.${fraction.slice(0, kept)}`,
    rest: fraction.slice(kept),
  };
}
