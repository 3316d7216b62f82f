import { get, getPage, known } from "../api.js";
import { chart, colour, labelOf } from "../charts.js";
import { Pager, amended, card, code, facts, h, link, memberLink, memberList, note, table, verdict } from "../dom.js";
import { amount, short, whole } from "../format.js";

const KINDS = { shared: "Shared set", holdout: "Hold-outs" };

export default async function round(query, id) {
  const [updatePager, callPager] = [new Pager(query, "updates", 25), new Pager(query, "calls", 15)];
  const [view, calls] = await Promise.all([get(`rounds/${id}`), getPage(`rounds/${id}/transactions`, callPager.query)]);
  const [number, shown] = [view.round, updatePager.slice(view.updates)];
  const kind = query.get("scores") === "holdout" ? "holdout" : "shared";
  const updateRows = shown.map((update) => [
    memberLink(update.author, `?round=${number}`),
    ...Object.keys(KINDS).map((name) => (update.median ? whole(update.median[name]) : "–")),
    verdict(update),
    update.reward === null ? "–" : amount(update.reward),
  ]);
  const callRows = calls.items.map((call) => [
    call.name, call.member && memberLink(call.member), String(call.block), whole(call.gas), h("code", { title: call.transaction }, short(call.transaction)),
  ]);
  return [
    h("div", { class: "row" }, h("h1", {}, `Round ${number}`),
      number > 1 && link(`rounds/${number - 1}`, "Previous round"),
      number < known.federation.round && link(`rounds/${number + 1}`, "Next round")),
    card("Outcome", facts(
      ["Status", `${view.status}; ${view.accepted} of ${view.submitted} updates accepted, ${amount(view.rewards)} tokens paid for training and ${amount(view.fees)} for validating`],
      view.appealed_by && ["Appealed by", [memberLink(view.appealed_by), ", so this is the larger committee"]],
      ["Committee", memberList(view.committee, 31)],
      view.model && ["Model", link(`models/${view.model}`, code(view.model))],
      view.model && ["Attested by", memberList(view.attesters, 31)],
    )),
    card("The committee's scores",
      h("div", { class: "row" }, Object.entries(KINDS).map(([name, text]) =>
        (name === kind ? h("strong", {}, text) : h("a", { href: amended({ scores: name }), id: "kind" }, text)))),
      heatMap(shown, kind, number),
      updatePager.controls(view.updates.length)),
    card("Updates", table("Updates", ["Author", "Median, shared set", "Median, hold-outs", "Verdict", "Reward"], updateRows)),
    card("Transactions", table("Transactions", ["Event", "Member", "Block", "Gas", "Hash"], callRows), callPager.controls(calls.total)),
  ];
}

function heatMap(updates, kind, number) {
  const validators = [...known.names.keys()].filter((address) => address in (updates[0]?.scores ?? {}));
  if (!validators.length) return note("No validator has revealed its scores yet.");
  // By position, since two members may have the same name.
  const ticks = (addresses) => ({ tickvals: [...addresses.keys()], ticktext: addresses.map(labelOf), showgrid: false, zeroline: false });
  const trace = {
    type: "heatmap",
    z: updates.map((update) => validators.map((validator) => update.scores[validator]?.[kind] ?? null)),
    text: updates.map((update) => validators.map((validator) => `${labelOf(validator)} on ${labelOf(update.author)}`)),
    hovertemplate: "%{text}: %{z:,}<extra></extra>",
    hoverongaps: false,
    colorscale: [[0, colour("bad")], [0.5, colour("line")], [1, colour("accent")]],
    colorbar: { thickness: 10, outlinewidth: 0 },
    zmid: 0,
    xgap: 2,
    ygap: 2,
  };
  const layout = {
    height: Math.max(90 + 20 * updates.length, 200),
    xaxis: { ...ticks(validators), side: "top" },
    yaxis: { ...ticks(updates.map((update) => update.author)), autorange: "reversed" },
  };
  const open = (point) => (location.hash = `#/members/${updates[point.y].author}?round=${number}`);
  return [
    chart("Each validator's score of each update; an author's page has the numbers", [trace], layout, open),
    note("A column for each validator, and a row for each author. A gap is an update that the validator missed or refused."),
  ];
}
