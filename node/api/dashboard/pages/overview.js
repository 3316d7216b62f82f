import { Locked } from "../actions.js";
import { get, known } from "../api.js";
import { chart, colour, line } from "../charts.js";
import { card, code, columns, facts, figures, h, link, memberList, note, refresh } from "../dom.js";
import { amount, compact, fixed, metricName, percent, short } from "../format.js";

const SHOWN_ROUNDS = 1000;
const AWAITED_GAS = 50;
const SOURCES = { test: "on the devnet's test data", holdout: "on this member's hold-out", federation: "on all members' hold-outs" };

export default async function overview() {
  const federation = known.federation;
  const curve = await get("curve", { from_round: Math.max(federation.round - SHOWN_ROUNDS, 0) });
  const column = (name) => curve.rounds.map((point) => point[name]);
  const accuracy = column("accuracy").findLast((value) => value !== null) ?? null;
  const metric = metricName(curve.metric ?? "metric");
  const others = Object.entries(curve.rounds.findLast((point) => point.loss !== null)?.metrics ?? {}).slice(1);
  const gas = column("gas").filter((value) => value !== null);
  // The server looks up only so many receipts a request.
  if (column("gas").slice(-AWAITED_GAS).includes(null)) setTimeout(refresh, 500);
  return [
    h("h1", {}, "Overview"),
    figures(
      ["Round", `${federation.round} of ${federation.rounds}`, federation.ending ? `ended: ${federation.ending}` : `${federation.phase} phase`],
      [metric, fixed(accuracy), SOURCES[curve.source] ?? "not measured here"],
      ...others.map(([name, value]) => [metricName(name), fixed(value), SOURCES[curve.source]]),
      ["Budget left", amount(federation.budget), "tokens"],
      ["Gas, last round", gas.length ? compact(gas.at(-1)) : "–", `${compact(gas.reduce((a, b) => a + b, 0))} in ${gas.length} rounds`],
      ["Members", String(federation.members), `${federation.seats} validators`],
    ),
    columns(
      card("Learning curve", learningCurve(curve.source, metric, column)),
      card("Gas a round", chart("Gas of each round", [{ type: "bar", x: column("round"), y: column("gas") }])),
    ),
    columns(card("Now", now(federation)), card("Tokens", budget(federation))),
    card("Federation", identity(federation)),
  ];
}

function learningCurve(source, metric, column) {
  if (source === "withheld") return h(Locked, { purpose: "see the learning curve" });
  if (source === "none") return note("There is no learning curve yet. A devnet or a member's node has one once a round has settled. With secure aggregation, so has anyone with the federation's key, one round later.");
  const pooled = column("federation").map((one) => Object.values(one?.metrics ?? {})[0] ?? null);
  const beside = source === "holdout" && pooled.some((value) => value !== null) ? [line(`${metric}, all members`, column("round"), pooled)] : [];
  return chart(
    `${metric} and loss after each round`,
    [line(metric, column("round"), column("accuracy")), line("loss (right axis)", column("round"), column("loss"), { yaxis: "y2" }), ...beside],
    { yaxis2: { overlaying: "y", side: "right", showgrid: false, zeroline: false, automargin: true, fixedrange: true, tickmode: "auto", color: colour("muted") } },
  );
}

function now({ ending, phase, deadline, waiting_for, committee, round, model }) {
  return facts(
    ["Phase", ending ? `ended (${ending})` : phase],
    !ending && ["Waiting for", phase === "setup" ? "members to join" : memberList(waiting_for)],
    deadline && ["Deadline", new Date(1000 * deadline).toLocaleString()],
    committee.length && ["Committee", memberList(committee)],
    round && ["Round", link(`rounds/${round}`, String(round))],
    ["Model", link("models", code(short(model)))],
  );
}

function budget({ funded, paid, refunded, budget, slashed, round_reward }) {
  return facts(
    ["Funded by the owner", amount(funded)],
    ["Paid to members", amount(paid)],
    Number(refunded) && ["Returned to the owner", amount(refunded)],
    ["Left", amount(budget)],
    ["Slashed from stakes", amount(slashed)],
    ["A round pays", `up to ${amount(round_reward)}`],
  );
}

function identity({ address, chain_id, block, owner, secrecy, odds }) {
  return facts(
    ["Contract", code(address)],
    ["Chain", `${chain_id}, at block ${block}`],
    ["Owner", code(owner)],
    ["Who sees what", secrecy],
    ...odds.map((one) => [`If ${one.hostile} collude`, `they hold most validators in ${percent(one.majority)} of rounds, and win despite an appeal in ${percent(one.capture)}; in ${percent(one.capture_in_run)} of runs as long as this one, they win at least once`]),
  );
}
