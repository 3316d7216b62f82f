// Plotly charts in the page's colours.

import { h } from "./dom.js";
import { shortName } from "./format.js";
import { Component, createRef } from "./vendor/preact.mjs";

let drawing = Promise.resolve();
export const chartsDrawn = () => drawing;

export const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

/** Plotly reads a few HTML tags, links among them, and templates in its labels. */
export const escaped = (text) => text.replace(/[&<>"'%$]/g, (letter) => `&#${letter.charCodeAt(0)};`);

export const labelOf = (address) => escaped(shortName(address, 18));

export const line = (name, x, y, more = {}) =>
  ({ name, x, y, mode: x.length > 40 ? "lines" : "lines+markers", marker: { size: 5 }, ...more });

/** `label` says what the chart shows, for those who cannot see it. */
export function chart(label, traces, layout = {}, onclick = null) {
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
  return h(Chart, { label, traces, layout: whole, onclick });
}

/** Plotly owns what is inside the element. It redraws only when the figures have changed. */
class Chart extends Component {
  element = createRef();

  componentDidMount() {
    this.plot = this.element.current;
    this.componentDidUpdate();
    this.plot.on("plotly_click", ({ points }) => this.props.onclick?.(points[0]));
  }

  componentDidUpdate() {
    const { traces, layout } = this.props;
    const figures = JSON.stringify([traces, layout]);
    if (figures === this.figures) return;
    this.figures = figures;
    const drawn = Plotly.react(this.plot, traces, layout, { displayModeBar: false, responsive: true });
    drawing = Promise.allSettled([drawing, drawn]).then(() => {});
  }

  componentWillUnmount() {
    drawing.then(() => Plotly.purge(this.plot));
  }

  render({ label, layout }) {
    return h("div", { ref: this.element, role: "img", "aria-label": label, style: `height: ${layout.height}px` });
  }
}
