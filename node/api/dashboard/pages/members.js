import { amended, bad, card, h, memberLink, note, table } from "../dom.js";
import { amount, counted, fixed, whole } from "../format.js";
import { Pager } from "../pager.js";
import { historyCharts } from "./history.js";

const CHARTED = 8;
const MAX_SEARCH = 64;
const ORDERS = new Map([
  ["rewards", "most rewards"],
  ["reputation", "highest reputation"],
  ["weight", "highest weight"],
  ["faults", "most faults as a validator"],
  ["rejections", "most rejections"],
  ["slashed", "most slashed"],
  ["name", "name"],
  ["admission", "admission"],
]);

export default async function members(query) {
  const pager = new Pager(query, "page", 25);
  const search = (query.get("search") ?? "").trim().slice(0, MAX_SEARCH);
  const sort = ORDERS.has(query.get("sort")) ? query.get("sort") : "rewards";
  const peers = await pager.fetch("peers", { search, sort });
  const hasDebts = peers[0]?.contribution === null; // Under contracts 1 to 3.
  return [
    h("h1", {}, "Members"),
    card(counted(pager.total, "member"),
      form(search, sort),
      table("Members", peers, (peer) => peer.address, {
        "Name": (peer) => memberLink(peer.address),
        "Rewards": (peer) => amount(peer.rewards),
        "Status": (peer) => peer.status,
        "Weight": (peer) => whole(peer.weight),
        "Reputation": (peer) => fixed(peer.reputation, 2),
        ...(hasDebts ? { Debt: (peer) => amount(peer.debt) } : { Contribution: (peer) => fixed(peer.contribution, 2) }),
        "Rejected": (peer) => bad(peer.rejections, `${peer.rejections} of ${peer.updates}`),
        "Faults as a validator": (peer) => bad(peer.faults, `${peer.faults} of ${peer.validated}`),
        "Slashed": (peer) => bad(Number(peer.slashed), amount(peer.slashed)),
      }),
      pager.controls,
      peers.length > CHARTED && note(`The charts show the first ${CHARTED} of this table.`)),
    await historyCharts(peers.slice(0, CHARTED).map((peer) => peer.address)),
  ];
}

function form(search, sort) {
  const onSubmit = (event) => {
    event.preventDefault();
    location.hash = amended({ ...Object.fromEntries(new FormData(event.currentTarget)), page: null });
  };
  // What is being typed stays until the address names another search.
  const follow = (input) => {
    if (input && input.dataset.search !== search) input.value = input.dataset.search = search;
  };
  return h("form", { class: "row", onSubmit },
    h("label", {}, "Find ", h("input", { type: "search", name: "search", maxlength: MAX_SEARCH, ref: follow })),
    h("label", {}, "Sort by ", h("select", { name: "sort", value: sort, onChange: (event) => event.target.form.requestSubmit() },
      [...ORDERS].map(([value, text]) => h("option", { value }, text)))),
    h("button", {}, "Apply"),
    h("a", { href: "v1/rewards.csv" }, "Rewards as CSV"),
    h("a", { href: "v1/rewards.csv?by=round" }, "CSV by round"));
}
