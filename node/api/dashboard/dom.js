// Building blocks. Text only ever becomes text nodes, so members' names cannot become markup.

import { token } from "./api.js";
import { REJECTIONS, nameOf } from "./format.js";

export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter((child) => child !== null && child !== false));
  return element;
}

export const refresh = () => dispatchEvent(new Event("refresh"));
export const link = (path, ...children) => h("a", { href: `#/${path}` }, children);
export const code = (text) => h("code", {}, text);
export const note = (...children) => h("p", { class: "muted" }, children);
export const columns = (...cards) => h("div", { class: "columns" }, cards);
export const card = (title, ...children) => h("section", { class: "card" }, h("h2", {}, title), children);
export const memberLink = (address, query = "") => link(`members/${address}${query}`, h("bdi", {}, nameOf(address)));

export function memberList(addresses, most = 12) {
  const shown = addresses.slice(0, most).map((address, index) => [index ? ", " : "", memberLink(address)]);
  return addresses.length ? [shown, addresses.length > most && ` and ${addresses.length - most} more`] : "nobody";
}

export const figures = (...entries) =>
  h("dl", { class: "figures" }, entries.map(([label, value, hint = null]) =>
    h("div", { class: "card" }, h("dt", {}, label), h("dd", {}, value, h("small", {}, hint)))));

export const facts = (...entries) =>
  h("dl", { class: "facts" }, entries.filter(Boolean).map(([label, value]) => [h("dt", {}, label), h("dd", {}, value)]));

export const table = (label, headings, rows) =>
  h("div", { class: "scroll", tabindex: 0, role: "region", "aria-label": label, id: `table ${label}` },
    h("table", {},
      h("thead", {}, h("tr", {}, headings.map((heading) => h("th", { scope: "col" }, heading)))),
      h("tbody", {}, rows.map((cells) => h("tr", {}, cells.map((cell) => h("td", {}, cell)))))));

export function verdict({ accepted, rejection }) {
  if (accepted === null) return "not yet judged";
  return accepted ? h("span", { class: "good" }, "accepted") : h("span", { class: "bad", title: REJECTIONS[rejection] }, `rejected: ${rejection}`);
}

/** The current address with some of its query changed. */
export function amended(changes) {
  const [path, query] = location.hash.split("?");
  return `${path || "#/"}?${new URLSearchParams({ ...Object.fromEntries(new URLSearchParams(query)), ...changes })}`;
}

export class Pager {
  constructor(query, name, size) {
    Object.assign(this, { name, size, page: Math.max(Number.parseInt(query.get(name)) || 0, 0) });
  }

  get query() {
    return { limit: this.size, offset: this.page * this.size };
  }

  /** For a list that is served oldest first, and shown newest first. */
  backwards(total) {
    const end = Math.max(total - this.page * this.size, 1);
    return { limit: Math.min(this.size, end), offset: Math.max(end - this.size, 0) };
  }

  slice(items) {
    return items.slice(this.page * this.size, (this.page + 1) * this.size);
  }

  controls(total) {
    const last = Math.max(Math.ceil(total / this.size) - 1, 0);
    const to = (page, text) => h("a", { href: amended({ [this.name]: page }), id: `${this.name} ${text}` }, text);
    return (last > 0 || this.page > 0) && h("div", { class: "row" },
      this.page > 0 && to(Math.min(this.page - 1, last), "Previous"),
      h("span", { class: "muted" }, `Page ${this.page + 1} of ${last + 1}`),
      this.page < last && to(this.page + 1, "Next"));
  }
}

export function tokenForm(purpose) {
  const input = h("input", { type: "password", id: "token", autocomplete: "off", required: "" });
  const onsubmit = (event) => {
    event.preventDefault();
    token.set(input.value.trim());
    input.value = "";
    refresh();
  };
  return h("form", { class: "row", onsubmit },
    h("label", { for: "token" }, `To ${purpose}, paste `, code("api.token"), " from the server's folder:"),
    input, h("button", { id: "unlock" }, "Unlock"));
}
