// Building blocks. Preact makes text only into text nodes, so members' names cannot become markup.

import { nameOf } from "./format.js";
import { h } from "./vendor/preact.mjs";

export { h };

export const refresh = () => dispatchEvent(new Event("refresh"));
export const link = (path, ...children) => h("a", { href: `#/${path}` }, ...children);
export const code = (text) => h("code", {}, text);
export const note = (...children) => h("p", { class: "muted" }, ...children);
export const alert = (message) => message && h("p", { class: "bad", role: "alert" }, message);
export const columns = (...cards) => h("div", { class: "columns" }, ...cards);
export const card = (title, ...children) => h("section", { class: "card" }, h("h2", {}, title), ...children);
export const bad = (count, text = count) => (count ? h("span", { class: "bad" }, text) : text);

export const memberLink = (address, query = "") =>
  h("a", { key: address, href: `#/members/${address}${query}` }, h("bdi", {}, nameOf(address)));

export function memberList(addresses, most = 12) {
  const shown = addresses.slice(0, most).map((address, index) => h("span", { key: address }, index > 0 && ", ", memberLink(address)));
  return addresses.length ? [shown, addresses.length > most && ` and ${addresses.length - most} more`] : "nobody";
}

export const figures = (...entries) =>
  h("dl", { class: "figures" }, entries.map(([label, value, hint = null]) =>
    h("div", { key: label, class: "card" }, h("dt", {}, label), h("dd", {}, value, h("small", {}, hint)))));

export const facts = (...entries) =>
  h("dl", { class: "facts" }, entries.filter(Boolean).map(([label, value]) => h("div", { key: label }, h("dt", {}, label), h("dd", {}, value))));

/** `cells` maps each heading to what an item shows under it. `keyOf` tells which row is which after an update. */
export const table = (label, items, keyOf, cells) =>
  h("div", { class: "scroll", tabindex: 0, role: "region", "aria-label": label },
    h("table", {},
      h("thead", {}, h("tr", {}, Object.keys(cells).map((heading) => h("th", { scope: "col" }, heading)))),
      h("tbody", {}, items.map((item, index) =>
        h("tr", { key: keyOf(item, index) }, Object.entries(cells).map(([heading, cell]) => h("td", { "data-label": heading }, cell(item))))))));

export const prose = (...children) => h("span", { class: "prose" }, ...children);

export function verdict({ accepted, rejection }) {
  if (accepted === null) return "not yet judged";
  const reason = rejection === "reputation" ? "no reputation left" : rejection;
  return accepted ? h("span", { class: "good" }, "accepted") : h("span", { class: "bad" }, `rejected: ${reason}`);
}

/** The current address with some of its query changed. A null removes that part. */
export function amended(changes) {
  const [path, query] = location.hash.split("?");
  const parts = Object.entries({ ...Object.fromEntries(new URLSearchParams(query)), ...changes });
  return `${path || "#/"}?${new URLSearchParams(parts.filter(([, value]) => value !== null))}`;
}
