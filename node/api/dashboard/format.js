// Numbers and names as the pages show them.

import { known } from "./api.js";

const figure = (digits) => new Intl.NumberFormat("en", { maximumFractionDigits: digits }).format;
export const whole = figure(0);
export const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 }).format;
export const fixed = (value, digits = 3) => (value === null ? "–" : value.toFixed(digits));
export const percent = (share) => (share > 0 && share < 0.001 ? "under 0.1%" : `${(100 * share).toFixed(1)}%`);

export function bytes(count) {
  if (count === null) return "–";
  const power = Math.min(Math.floor(Math.log10(Math.max(count, 1)) / 3), 4);
  return `${figure(1)(count / 1000 ** power)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

export const inTokens = (units) => Number(units) / 10 ** known.decimals;

export function amount(units) {
  const tokens = inTokens(units);
  const isTiny = tokens !== 0 && Math.abs(tokens) < 0.1;
  return tokens.toLocaleString("en", isTiny ? { maximumSignificantDigits: 2 } : { minimumFractionDigits: 2, maximumFractionDigits: 2 });
}

export const short = (hash) => `${hash.slice(0, 8)}…${hash.slice(-4)}`;
export const nameOf = (address) => known.names.get(address)?.trim() || short(address);

/** Cut in the middle, since organisations' names often begin alike. */
export function shortName(address, most) {
  const letters = [...nameOf(address)];
  const head = Math.floor(most / 3);
  return (letters.length > most ? [...letters.slice(0, head), "…", ...letters.slice(head + 1 - most)] : letters).join("");
}

export const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;

export function metricName(key) {
  const words = key.replaceAll("_", " ").replace(/\br2\b/, "R²").replace(/\bauc\b/, "AUC").replace(/\biou\b/, "IoU").replace(/\bf1\b/, "F1");
  return words.charAt(0).toUpperCase() + words.slice(1);
}
