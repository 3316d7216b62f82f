import { get, known } from "../api.js";
import { bad, card, code, h, link, table } from "../dom.js";
import { amount, short } from "../format.js";
import { Pager } from "../pager.js";

export default async function rounds(query) {
  const [pager, total] = [new Pager(query, "page", 25), known.federation.round];
  const found = (await get("rounds", pager.span(total))).reverse();
  return [
    h("h1", {}, "Rounds"),
    card(`${total} begun`,
      table("Rounds", found, (round) => round.round, {
        "Round": (round) => link(`rounds/${round.round}`, `Round ${round.round}`),
        "Status": (round) => round.status + (round.appealed_by ? ", on appeal" : ""),
        "Void attempts": (round) => bad(round.void_attempts),
        "Accepted": (round) => `${round.accepted} of ${round.submitted}`,
        "Paid": (round) => (round.paid ? amount(round.rewards) : "unpaid round"),
        "Model": (round) => (round.model ? link(`models/${round.model}`, code(short(round.model))) : "–"),
      }),
      pager.controls),
  ];
}
