import { getPage } from "../api.js";
import { Pager, amended, card, h, memberLink, note, table } from "../dom.js";
import { amount, fixed, whole } from "../format.js";
import { historyCharts } from "./history.js";

const CHARTED = 8;
const ORDERS = ["rewards", "reputation", "weight", "name", "admission"];

export default async function members(query) {
  const pager = new Pager(query, "page", 25);
  const filters = { search: query.get("search") ?? "", sort: query.get("sort") ?? ORDERS[0] };
  const { items, total } = await getPage("peers", { ...filters, ...pager.query });
  const hasDebts = items[0]?.contribution === null; // Under contracts 1 to 3.
  const rows = items.map((peer) => [
    memberLink(peer.address), peer.status, whole(peer.weight), fixed(peer.reputation, 2),
    amount(peer.rewards), hasDebts ? amount(peer.debt) : fixed(peer.contribution, 2), amount(peer.slashed),
  ]);
  return [
    h("h1", {}, "Members"),
    await historyCharts(items.slice(0, CHARTED).map((peer) => peer.address)),
    card(`${whole(total)} ${total === 1 ? "member" : "members"}`,
      form(filters),
      table("Members", ["Name", "Status", "Weight", "Reputation", "Rewards", hasDebts ? "Debt" : "Contribution", "Slashed"], rows),
      pager.controls(total),
      items.length > CHARTED && note(`The charts show the first ${CHARTED} of this table.`)),
  ];
}

function form({ search, sort }) {
  const onsubmit = (event) => {
    event.preventDefault();
    location.hash = amended({ ...Object.fromEntries(new FormData(event.currentTarget)), page: 0 });
  };
  return h("form", { class: "row", onsubmit },
    h("label", {}, "Find ", h("input", { type: "search", id: "search", name: "search", value: search, maxlength: 64 })),
    h("label", {}, "Sort by ", h("select", { id: "sort", name: "sort", onchange: (event) => event.target.form.requestSubmit() },
      ORDERS.map((order) => h("option", { selected: order === sort && "" }, order)))),
    h("button", { id: "apply" }, "Apply"),
    h("a", { href: "v1/rewards.csv" }, "Rewards as CSV"),
    h("a", { href: "v1/rewards.csv?by=round" }, "CSV by round"));
}
