// Numbers and names as the pages show them.

import { known } from "./api.js";

const figure = (digits) => new Intl.NumberFormat("en", { maximumFractionDigits: digits }).format;
export const whole = figure(0);
export const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 }).format;
export const fixed = (value, digits = 3) => (value === null ? "–" : value.toFixed(digits));
export const percent = (share) => (share > 0 && share < 0.001 ? "under 0.1%" : `${(100 * share).toFixed(1)}%`);
export const bytes = (count) => (count === null ? "–" : `${figure(1)(count / 1e6)} MB`);

export const inTokens = (units) => Number(units) / 10 ** known.decimals;

export function amount(units) {
  const tokens = inTokens(units);
  const isTiny = tokens !== 0 && Math.abs(tokens) < 0.1;
  return tokens.toLocaleString("en", isTiny ? { maximumSignificantDigits: 2 } : { minimumFractionDigits: 2, maximumFractionDigits: 2 });
}

export const short = (hash) => `${hash.slice(0, 8)}…${hash.slice(-4)}`;
export const nameOf = (address) => known.names.get(address)?.trim() || short(address);

export const REJECTIONS = {
  missing: "Most validators did not get a well-formed update in time.",
  stale: "It was empty, or held nothing beyond earlier updates, earlier steps and noise.",
  twin: "It differed from another member's update only by noise.",
  memorised: "It was trained on the shared validation set.",
  foreign: "It answers strongly to inputs unlike any in the shared set, as a backdoor does.",
  "too long": "It was longer than the round's radius allows.",
  unconfirmed: "It is in the sum, but its author did not confirm its score in time.",
  "false dispute": "It is in the sum, but its author disputed a score that was right.",
  unusable: "Its author dealt shares that no validator could use.",
  reputation: "The member's reputation was too low.",
};

export function metricName(key) {
  const words = key.replaceAll("_", " ").replace(/\br2\b/, "R²").replace(/\bauc\b/, "AUC").replace(/\biou\b/, "IoU").replace(/\bf1\b/, "F1");
  return words.charAt(0).toUpperCase() + words.slice(1);
}
