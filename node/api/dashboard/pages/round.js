import { get, known } from "../api.js";
import { chart, colour, labelOf } from "../charts.js";
import { amended, bad, card, code, facts, h, link, memberLink, memberList, note, prose, table, verdict } from "../dom.js";
import { amount, short, whole } from "../format.js";
import { Pager } from "../pager.js";
import { penalties } from "./record.js";

const KINDS = { shared: "Shared set", holdout: "Hold-outs" };

export default async function round(query, id) {
  const pagers = [["updates", 25], ["calls", 15], ["attempts", 10]].map(([name, size]) => new Pager(query, name, size));
  const [updatePager, callPager, attemptPager] = pagers;
  const [view, calls] = await Promise.all([get(`rounds/${id}`), callPager.fetch(`rounds/${id}/transactions`)]);
  const [number, shown] = [view.round, updatePager.slice(view.updates)];
  const kind = query.get("scores") === "holdout" ? "holdout" : "shared";
  const median = (name) => (update) => (update.median ? whole(update.median[name]) : "–");
  return [
    h("div", { class: "row" }, h("h1", {}, `Round ${number}`),
      number > 1 && link(`rounds/${number - 1}`, "Previous round"),
      number < known.federation.round && link(`rounds/${number + 1}`, "Next round")),
    card("Outcome", outcome(view)),
    view.attempts.some((one) => one.reason) && card("Attempts",
      table("Attempts", attemptPager.slice(view.attempts), (one) => one.attempt, {
        "Attempt": (one) => `Attempt ${one.attempt}`,
        "Status": (one) => bad(one.reason, one.status),
        "Why": (one) => prose(one.reason ?? "–"),
        "Committee": (one) => prose(memberList(one.committee)),
      }),
      attemptPager.controls),
    view.penalties.length > 0 && card("Penalties", penalties(query, view.penalties, "Member", (one) => memberLink(one.member))),
    card("Updates",
      table("Updates", shown, (update) => update.author, {
        "Author": (update) => memberLink(update.author, `?round=${number}`),
        "Verdict": verdict,
        "Reward": (update) => (update.reward === null ? "–" : amount(update.reward)),
        "Median, shared set": median("shared"),
        "Median, hold-outs": median("holdout"),
      }),
      updatePager.controls,
      note("An author's link explains its verdict and its reward.")),
    card("The committee's scores",
      h("div", { class: "row" }, Object.entries(KINDS).map(([name, text]) =>
        h("a", { href: amended({ scores: name }), "aria-current": name === kind && "true" }, text))),
      heatMap(shown, kind, number)),
    card("Transactions",
      table("Transactions", calls, (call) => call.transaction, {
        "First event": (call) => call.name,
        "Member": (call) => (call.member ? memberLink(call.member) : "–"),
        "Block": (call) => call.block,
        "Gas": (call) => whole(call.gas),
        "Hash": (call) => h("code", { title: call.transaction }, short(call.transaction)),
      }),
      callPager.controls),
  ];
}

function outcome(view) {
  const authors = new Set(view.updates.map((update) => update.author));
  const late = view.trainers.filter((address) => !authors.has(address));
  return facts(
    ["Status", `${view.status}; ${view.accepted} of ${view.submitted} updates accepted`],
    ["Paid", `${amount(view.rewards)} tokens for training and ${amount(view.fees)} for validating`],
    !view.paid && ["Unpaid", "Its trainers were chosen by what they declared, so training earns nothing in this round."],
    late.length && ["No update from", memberList(late)],
    view.appealed_by && ["Appealed by", [memberLink(view.appealed_by), ", so this is the larger committee"]],
    ["Committee", memberList(view.committee, 31)],
    view.model && ["Model", link(`models/${view.model}`, code(view.model))],
    view.model && ["Attested by", memberList(view.attesters, 31)],
  );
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
