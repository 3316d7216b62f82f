import { get, known } from "../api.js";
import { Pager, card, code, h, link, table } from "../dom.js";
import { amount, short } from "../format.js";

export default async function rounds(query) {
  const [pager, total] = [new Pager(query, "page", 25), known.federation.round];
  const rows = (await get("rounds", pager.backwards(total))).reverse().map((round) => [
    link(`rounds/${round.round}`, `Round ${round.round}`),
    round.status + (round.appealed_by ? ", on appeal" : ""),
    `${round.accepted} of ${round.submitted}`,
    amount(round.rewards),
    round.model && link(`models/${round.model}`, code(short(round.model))),
  ]);
  return [
    h("h1", {}, "Rounds"),
    card(`${total} begun`, table("Rounds", ["Round", "Status", "Accepted", "Paid", "Model"], rows), pager.controls(total)),
  ];
}
