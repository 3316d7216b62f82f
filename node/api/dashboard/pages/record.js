// What a member did wrong, and what the contract did about it.

import { bad, card, columns, facts, link, note, prose, table } from "../dom.js";
import { amount, counted, whole } from "../format.js";
import { Pager } from "../pager.js";

const roundLink = (one) => link(`rounds/${one.round}`, `Round ${one.round}`);

export function penalties(query, all, heading, firstCell) {
  const pager = new Pager(query, "penalties", 10);
  const cells = {
    [heading]: firstCell,
    Penalty: (one) => bad(true, one.kind === "slashed" ? `slashed ${amount(one.amount)}` : one.kind),
    Why: (one) => prose(one.reason),
  };
  return [table("Penalties", pager.slice(all), (one) => one.transaction + one.member + one.kind, cells), pager.controls];
}

export function recordCards(query, record) {
  const pager = new Pager(query, "faults", 10);
  const rejections = Object.entries(record.rejections).map(([reason, count]) => `${count} for “${reason}”`);
  return columns(
    card("Its record",
      facts(
        ["As a trainer", `${counted(record.updates, "update")}; ${rejections.length ? `rejected: ${rejections.join(", ")}` : "none rejected"}`],
        ["As a validator", [`${counted(record.validated, "committee")}; `, bad(record.faults.length, `at fault in ${record.faults.length}`)]],
        record.validated && ["Its hold-out scores", `${whole(record.holdout_distance)} from the medians on average, and a typical validator's ${whole(record.typical_distance)}. Nobody can check them: unusual data give a large distance, and so does a lie.`],
      ),
      record.faults.length > 0 && table("Faults", pager.slice(record.faults.toReversed()), (one) => one.attempt, { Round: roundLink, Fault: (one) => prose(one.reason) }),
      pager.controls),
    card("Penalties", record.penalties.length ? penalties(query, record.penalties.toReversed(), "Round", roundLink) : note("It has had none.")),
  );
}
