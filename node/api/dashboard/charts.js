// Plotly charts in the page's colours. A chart keeps its element, so live updates do not flicker.

import { h } from "./dom.js";
import { nameOf } from "./format.js";

const elements = new Map();
const pending = new Map();

export const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

/** Plotly reads a few HTML tags, links among them, and templates in its labels. */
export const escaped = (text) => text.replace(/[&<>"'%$]/g, (letter) => `&#${letter.charCodeAt(0)};`);

export function labelOf(address) {
  const letters = [...nameOf(address)];
  return escaped(letters.length > 18 ? `${letters.slice(0, 17).join("")}…` : letters.join(""));
}

export const line = (name, x, y, more = {}) =>
  ({ name, x, y, mode: x.length > 40 ? "lines" : "lines+markers", marker: { size: 5 }, ...more });

/** `label` says what the chart shows, for those who cannot see it. */
export function chart(label, traces, layout = {}, onclick = null) {
  if (!elements.has(label)) elements.set(label, h("div", { role: "img", "aria-label": label }));
  const axis = { gridcolor: colour("line"), zerolinecolor: colour("line"), automargin: true, fixedrange: true };
  const rounds = new Set(traces.flatMap((trace) => trace.x)).size;
  const whole = {
    height: 270,
    margin: { t: 8, r: 8, b: 8, l: 8 },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    font: { color: colour("muted"), family: "system-ui, sans-serif" },
    colorway: colour("series").split(" "),
    legend: { orientation: "h", y: 1.02, yanchor: "bottom" },
    showlegend: traces.length > 1,
    ...layout,
    xaxis: { ...axis, ...(layout.xaxis ?? { title: { text: "round" }, dtick: rounds < 13 ? 1 : undefined }) },
    yaxis: { ...axis, ...layout.yaxis },
  };
  elements.get(label).style.height = `${whole.height}px`;
  pending.set(label, { traces, layout: whole, onclick });
  return h("div", { "data-chart": label, style: `height: ${whole.height}px` });
}

/** Puts the charts into the page, which must be in the document so that they can be measured. */
export async function drawCharts(page) {
  const shown = new Set();
  for (const slot of page.querySelectorAll("[data-chart]")) {
    const label = slot.dataset.chart;
    const [element, { traces, layout, onclick }] = [elements.get(label), pending.get(label)];
    slot.replaceWith(element);
    shown.add(label);
    await Plotly.react(element, traces, layout, { displayModeBar: false, responsive: true });
    element.removeAllListeners("plotly_click");
    if (onclick) element.on("plotly_click", ({ points }) => onclick(points[0]));
  }
  for (const [label, element] of elements) {
    if (!shown.has(label)) {
      Plotly.purge(element);
      elements.delete(label);
    }
  }
}
