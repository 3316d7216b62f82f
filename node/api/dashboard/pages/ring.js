// The overlay as a picture: members on a ring, their links inside it, and their direct traffic as bars outside.

import { h } from "../dom.js";
import { bytes, nameOf, shortName } from "../format.js";

const WIDTHS = [0.7, 1.5, 3, 5];
const MOST_LABELS = 64;
const [RADIUS, LONGEST_BAR, LABEL_LETTERS, LETTER_WIDTH] = [135, 24, 14, 8];

export const load = (link) => (link.sent ?? 0) + (link.received ?? 0);
const direct = (node) => (node.sent_directly ?? 0) + (node.received_directly ?? 0);

export function ring(nodes, links) {
  const angles = new Map(nodes.map((node, index) => [node.address, (360 * index) / nodes.length - 90]));
  const point = (address, radius) => [Math.cos, Math.sin].map((axis) => (radius * axis((angles.get(address) * Math.PI) / 180)).toFixed(1));
  const isSmall = nodes.length <= MOST_LABELS;
  const [heaviest, busiest] = [Math.max(1, ...links.map(load)), Math.max(1, ...nodes.map(direct))];
  const grade = (link) => Math.min(Math.floor((WIDTHS.length * load(link)) / heaviest), WIDTHS.length - 1);
  const chords = WIDTHS.map((width, index) => h("path", {
    "d": links.filter((link) => grade(link) === index).map((link) => `M${point(link.source, RADIUS)}L${point(link.target, RADIUS)}`).join(""),
    "stroke-width": isSmall ? width : width / 4,
    "opacity": 0.3 + 0.15 * index,
  }));
  const bars = h("path", {
    "class": "direct",
    "d": nodes.map((node) => `M${point(node.address, RADIUS + 7)}L${point(node.address, RADIUS + 7 + (LONGEST_BAR * direct(node)) / busiest)}`).join(""),
    "stroke-width": Math.min(7, (5 * RADIUS) / nodes.length),
  });
  const labelAt = RADIUS + LONGEST_BAR + 11;
  const member = (node) => {
    const angle = angles.get(node.address);
    const side = angle > 90 ? -1 : 1; // Names on the left are turned over, so that none is upside down.
    return h("a", { key: node.address, href: `#/members/${node.address}`, tabindex: -1, transform: `rotate(${side < 0 ? angle - 180 : angle})` },
      h("title", {}, `${nameOf(node.address)}: ${bytes(node.sent_directly)} sent and ${bytes(node.received_directly)} received directly`),
      h("circle", { cx: side * RADIUS, r: 4.5, class: node.listens ? "" : "dials" }),
      h("text", { "x": side * labelAt, "text-anchor": side < 0 ? "end" : "start" }, shortName(node.address, LABEL_LETTERS)));
  };
  const letters = isSmall ? Math.max(0, ...nodes.map((node) => [...shortName(node.address, LABEL_LETTERS)].length)) : 0;
  const half = labelAt + LETTER_WIDTH * letters;
  return h("svg", { "class": "ring", "viewBox": `${-half} ${-half} ${2 * half} ${2 * half}`, "role": "img", "aria-label": "The members on a ring, with their links; the tables list them" },
    chords, bars, isSmall && nodes.map(member));
}
