// The charts of reputation and pay over time, for one member or several.

import { get, known } from "../api.js";
import { chart, colour, labelOf, line } from "../charts.js";
import { card, columns, h, memberLink } from "../dom.js";
import { inTokens } from "../format.js";

const SHOWN_ROUNDS = 1000;

async function historyOf(address) {
  const span = { from_round: Math.max(known.federation.round - SHOWN_ROUNDS, 0) };
  const [reputation, rewards] = await Promise.all(["reputation", "rewards"].map((name) => get(`peers/${address}/${name}`, span)));
  const paid = rewards.history.map((point) => inTokens(point.reward));
  let total = inTokens(rewards.rewards) - paid.reduce((a, b) => a + b, 0);
  const rounds = (one) => one.history.map((point) => point.round);
  return [
    line(labelOf(address), rounds(reputation), reputation.history.map((point) => point.reputation)),
    line(labelOf(address), rounds(rewards), paid.map((reward) => (total += reward))),
  ];
}

export async function historyCharts(addresses) {
  const lines = await Promise.all(addresses.map(historyOf));
  // Plotly's own legend would crowd out the chart when names are long.
  const colours = colour("series").split(" ");
  const key = (address, at) => h("span", { key: address, class: "key", style: `border-color: ${colours[at]}` }, memberLink(address));
  const legend = addresses.length > 1 && h("div", { class: "row" }, addresses.map(key));
  const charts = columns(
    card("Reputation", chart("Reputation after each round", lines.map((pair) => pair[0]), { showlegend: false, yaxis: { range: [0, 1] } })),
    card("Pay so far", chart("Tokens earned up to each round", lines.map((pair) => pair[1]), { showlegend: false, yaxis: { rangemode: "tozero" } })),
  );
  return h("div", {}, charts, legend);
}
