import { get, known, request, token } from "../api.js";
import { Pager, card, code, columns, facts, h, link, memberLink, memberList, note, refresh, table, tokenForm } from "../dom.js";
import { amount, percent, short } from "../format.js";

const MOST_FINDINGS = 50;
const state = { report: null, isAuditing: false, problem: null };

export default async function provenance(query, id) {
  const origin = await get(`models/${id || known.federation.model}/provenance`);
  const [contributors, lineage] = [new Pager(query, "contributors", 12), new Pager(query, "lineage", 12)];
  const shares = contributors.slice(origin.contributors.toSorted((a, b) => b.share - a.share))
    .map((one) => [memberLink(one.address, `?round=${origin.round}`), percent(one.share), amount(one.reward)]);
  const ancestors = lineage.slice(origin.lineage.toReversed())
    .map((one) => [one.round ? link(`rounds/${one.round}`, `Round ${one.round}`) : "The first model", link(`models/${one.model}`, code(short(one.model)))]);
  return [
    h("h1", {}, origin.round ? `The model of round ${origin.round}` : "The first model"),
    card("Record",
      facts(
        ["CID", code(origin.model)],
        ["Digest", code(origin.digest)],
        ["Transaction", [code(origin.transaction), ` in block ${origin.block}`]],
        ["Attested by", origin.round ? memberList(origin.attesters, 31) : "the owner"],
      ),
      token.get()
        ? h("div", { class: "row" }, h("button", { id: "download", onclick: () => attempt(() => download(origin)) }, "Download safetensors"))
        : tokenForm("download models and audit with the key"),
      state.problem && h("p", { class: "bad", role: "alert" }, state.problem)),
    card("Audit", h("button", { id: "audit", onclick: () => attempt(audit) }, "Audit the federation"), h("div", { role: "status" }, auditResult())),
    columns(
      card("Contributors", table("Contributors", ["Member", "Share by weight", "Reward"], shares), contributors.controls(origin.contributors.length)),
      card("Lineage", table("Lineage", ["Made in", "Model"], ancestors), lineage.controls(origin.lineage.length)),
    ),
  ];
}

async function attempt(work) {
  state.problem = null;
  await work().catch((error) => (state.problem = error.message));
  refresh();
}

async function download({ model, round }) {
  const href = URL.createObjectURL(await (await request(`models/${model}/file`)).blob());
  h("a", { href, download: `round-${round}.safetensors` }).click();
  URL.revokeObjectURL(href);
}

async function audit() {
  Object.assign(state, { report: null, isAuditing: true });
  refresh();
  state.report = await get("audit").finally(() => (state.isAuditing = false));
}

function auditResult() {
  const { report, isAuditing } = state;
  if (isAuditing) return note("Recomputing every round…");
  const { address, chain_id } = known.federation;
  if (report?.contract !== address || report.chain_id !== chain_id) return null;
  const list = (title, items) => items.length > 0 && [h("p", {}, h("strong", {}, title)), h("ul", {}, items.map((item) => h("li", {}, item)))];
  const findings = report.findings.slice(0, MOST_FINDINGS)
    .map((one) => [one.round !== null && `Round ${one.round}: `, one.blob && [code(one.blob), ": "], one.message]);
  const style = report.result !== "verified" ? "bad" : report.skipped.length ? "" : "good";
  return [
    h("p", {}, h("strong", { class: style }, report.verdict)),
    note(`As of ${new Date(report.audited_at).toLocaleString()}, for all rounds up to block ${report.head_block}, `, code(report.head_hash)),
    list(`Findings (${report.findings.length})`, findings),
    list(`Incidents (${report.incidents.length})`, report.incidents.slice(0, MOST_FINDINGS)),
    list("Proved", report.proved),
    list("Not proved", report.not_proved),
  ];
}
