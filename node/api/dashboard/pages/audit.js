// The button that has the server audit the federation, and its verdict.

import { Action } from "../actions.js";
import { get } from "../api.js";
import { alert, code, h, note } from "../dom.js";
import { counted, whole } from "../format.js";

const MOST_LINES = 50;

export class Audit extends Action {
  render({ block }, { isBusy, result, problem }) {
    return [
      h("button", { id: "audit", onClick: () => this.attempt(() => get("audit", {}, { seconds: null })) }, "Audit the federation"),
      h("div", { role: "status" }, isBusy && note("Recomputing every round…"), result && verdict(result, block)),
      alert(problem && `There is no verdict. ${problem}`),
    ];
  }
}

function list(title, items) {
  const shown = items.slice(0, MOST_LINES).map((item) => h("li", {}, item));
  const more = items.length > MOST_LINES && h("li", {}, `and ${whole(items.length - MOST_LINES)} more, which `, code("fedledger audit --json"), " lists");
  return items.length > 0 && [h("p", {}, h("strong", {}, title)), h("ul", {}, shown, more)];
}

function verdict(report, block) {
  const findings = (kind) => report.findings.filter((one) => one.kind === kind)
    .map((one) => [one.round !== null && `Round ${one.round}: `, one.blob && [code(one.blob), ": "], one.message]);
  const style = report.result !== "verified" ? "bad" : report.skipped.length ? "" : "good";
  return [
    h("p", {}, h("strong", { class: style }, report.verdict)),
    note(`Checked on ${new Date(report.audited_at).toLocaleString()}: the federation at `, code(report.contract), ` on chain ${report.chain_id}, up to block ${report.head_block}, `, code(report.head_hash), "."),
    block > report.head_block && note(`It does not cover the ${counted(block - report.head_block, "block")} since.`),
    list("Discrepancies", findings("discrepancy")),
    list("Missing evidence", findings("unchecked")),
    list("Who misbehaved", report.incidents),
    list("Proved", report.proved),
    list("Not proved", report.not_proved),
  ];
}
