// One page of a long list. A link to a page beyond the last shows the last.

import { getPage } from "./api.js";
import { amended, h } from "./dom.js";

export class Pager {
  constructor(query, name, size) {
    Object.assign(this, { name, size, page: Math.min(Math.max(Number.parseInt(query.get(name)) || 0, 0), 1e6) });
  }

  #fit(total) {
    this.total = total;
    this.last = Math.max(Math.ceil(total / this.size) - 1, 0);
    this.page = Math.min(this.page, this.last);
  }

  async fetch(path, query = {}) {
    const asked = this.page;
    const { items, total } = await getPage(path, { ...query, limit: this.size, offset: asked * this.size });
    this.#fit(total);
    return this.page === asked ? items : this.fetch(path, query);
  }

  /** Of rounds 1 to `total`, the newest first. */
  span(total) {
    this.#fit(total);
    const newest = total - this.page * this.size;
    return { from_round: Math.max(newest - this.size + 1, 0), to_round: newest };
  }

  slice(items) {
    this.#fit(items.length);
    return items.slice(this.page * this.size, (this.page + 1) * this.size);
  }

  get controls() {
    const to = (page, text) => h("a", { href: amended({ [this.name]: page }) }, text);
    return this.last > 0 && h("div", { class: "row" },
      this.page > 0 && to(this.page - 1, "Previous"),
      h("span", { class: "muted" }, `Page ${this.page + 1} of ${this.last + 1}`),
      this.page < this.last && to(this.page + 1, "Next"));
  }
}
