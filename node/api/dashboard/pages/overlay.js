import { get } from "../api.js";
import { chart, colour, labelOf } from "../charts.js";
import { Pager, card, columns, h, memberLink, note, table } from "../dom.js";
import { bytes } from "../format.js";

const WIDTHS = [0.7, 1.5, 3, 5];
const MOST_LABELS = 40;
const SCOPES = {
  all: "Thicker links carried more shards, relayed ones included.",
  own: "Thicker links carried more shards. A node knows the traffic of its own links only.",
  none: "These are the links that the roster plans. Only a devnet or a member's node knows their traffic.",
};

export default async function overlay(query) {
  const { nodes, links, traffic } = await get("overlay");
  const pager = new Pager(query, "page", 15);
  links.sort((a, b) => load(b) - load(a));
  const rows = pager.slice(links).map((one) => [memberLink(one.source), memberLink(one.target), bytes(one.sent), bytes(one.received)]);
  const members = new Pager(query, "members", 15);
  const direct = members.slice(nodes).map((one) => [memberLink(one.address), bytes(one.sent_directly), bytes(one.received_directly)]);
  return [
    h("h1", {}, "Overlay"),
    columns(
      card(`${nodes.length} members, ${links.length} links`, graph(nodes, links), note(SCOPES[traffic], " A hollow member only dials out.")),
      card("Shard traffic", table("Links", ["From", "To", "Sent", "Received"], rows), pager.controls(links.length)),
    ),
    card(
      "Direct traffic",
      table("Members", ["Member", "Sent", "Received"], direct),
      members.controls(nodes.length),
      note("A validator that is not an author's neighbour dials it for its update."),
    ),
  ];
}

const side = (value, low, middle, high) => (value < -0.3 ? low : value > 0.3 ? high : middle);
const load = (link) => (link.sent ?? 0) + (link.received ?? 0);

function graph(nodes, links) {
  const angles = new Map(nodes.map((node, index) => [node.address, (2 * Math.PI * index) / nodes.length]));
  const along = (axis, addresses) => addresses.map((address) => address && axis(angles.get(address)));
  const [heaviest, isSmall] = [Math.max(1, ...links.map(load)), nodes.length <= MOST_LABELS];
  const grade = (link) => Math.min(Math.floor((WIDTHS.length * load(link)) / heaviest), WIDTHS.length - 1);
  const edges = WIDTHS.map((width, index) => {
    const ends = links.filter((link) => grade(link) === index).flatMap((link) => [link.source, link.target, null]);
    const style = { width: isSmall ? width : width / 2, color: colour("accent") };
    return { x: along(Math.sin, ends), y: along(Math.cos, ends), mode: "lines", line: style, opacity: (isSmall ? 0.35 : 0.25) + 0.15 * index, hoverinfo: "skip" };
  });
  const addresses = nodes.map((node) => node.address);
  const [x, y] = [along(Math.sin, addresses), along(Math.cos, addresses)];
  const members = {
    x,
    y,
    mode: isSmall ? "markers+text" : "markers",
    text: addresses.map(labelOf),
    textposition: y.map((height, at) => `${side(height, "bottom", "middle", "top")} ${side(x[at], "left", "center", "right")}`),
    textfont: { color: colour("text") },
    hoverinfo: "text",
    cliponaxis: false,
    marker: { size: isSmall ? 13 : 4, color: colour("text"), symbol: nodes.map((node) => (node.listens ? "circle" : "circle-open")) },
  };
  const hidden = { visible: false, range: [-1.4, 1.4] };
  const layout = { height: 480, showlegend: false, xaxis: hidden, yaxis: { ...hidden, scaleanchor: "x" } };
  const open = (point) => (location.hash = `#/members/${addresses[point.pointIndex]}`);
  return chart("The members on a ring, with their links; the table lists them", [...edges, members], layout, open);
}
