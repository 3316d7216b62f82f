// Shows the page that the address names, and keeps it in step with the chain.

import { known, learn } from "./api.js";
import { drawCharts } from "./charts.js";
import { card, h, refresh, tokenForm } from "./dom.js";
import member from "./pages/member.js";
import members from "./pages/members.js";
import overlay from "./pages/overlay.js";
import overview from "./pages/overview.js";
import provenance from "./pages/provenance.js";
import round from "./pages/round.js";
import rounds from "./pages/rounds.js";
import proposals from "./pages/proposals.js";

const PAGES = new Map([
  ["", [overview, overview]],
  ["members", [members, member]],
  ["rounds", [rounds, round]],
  ["proposals", [proposals, proposals]],
  ["overlay", [overlay, overlay]],
  ["models", [provenance, provenance]],
]);
const LIVE_MILLISECONDS = 1000;
const FOCUSABLE = "a, button, input, select, [tabindex]";

const main = document.querySelector("main");
const connection = document.querySelector("#connection");
let shownPath = null;

async function render() {
  const hash = location.hash;
  const [path, query] = hash.replace(/^#\/?/, "").split("?");
  const [section, id = ""] = path.split("/");
  let content;
  try {
    if (!PAGES.has(section)) throw new Error("There is no such page.");
    await learn();
    content = await PAGES.get(section)[Number(id !== "")](new URLSearchParams(query), encodeURIComponent(id));
  } catch (error) {
    if (error instanceof TypeError && path === shownPath) return; // The server is away; keep what is shown.
    content = [h("h1", {}, "Cannot show this"), card("Why", h("p", { role: "alert" }, error.message), error.status === 401 && tokenForm("try again"))];
  }
  if (hash !== location.hash) return;
  await swap(content.filter(Boolean), path !== shownPath && shownPath !== null);
  shownPath = path;
  document.title = `${main.querySelector("h1").textContent} · fedledger`;
  for (const anchor of document.querySelectorAll("header nav a")) {
    anchor.ariaCurrent = anchor.hash === `#/${section}` ? "page" : null;
  }
  main.dataset.shown = hash;
}

/** Replaces the page, and keeps the keyboard's place in it and what was being typed. */
async function swap(content, isAnotherPage) {
  const active = main.contains(document.activeElement) ? document.activeElement : null;
  const place = [...main.querySelectorAll(FOCUSABLE)].indexOf(active);
  const scrolls = [...main.querySelectorAll(".scroll")].map((one) => [one.scrollLeft, one.scrollTop]);
  main.replaceChildren(...content);
  if (isAnotherPage) {
    scrollTo(0, 0);
    main.focus({ preventScroll: true });
  } else if (place >= 0) {
    const twin = document.getElementById(active.id) ?? main.querySelectorAll(FOCUSABLE)[place] ?? main;
    if (twin.id === active.id && active.matches("input")) twin.value = active.value;
    twin.focus({ preventScroll: true });
  }
  await drawCharts(main);
  if (!isAnotherPage) main.querySelectorAll(".scroll").forEach((one, at) => one.scrollTo(...(scrolls[at] ?? [0, 0])));
}

let queue = Promise.resolve();
let isQueued = false;
addEventListener("refresh", () => {
  if (isQueued) return;
  isQueued = true;
  queue = queue.then(() => ((isQueued = false), render())).catch(reportError);
});
addEventListener("hashchange", refresh);

let timer = null;
function refreshSoon() {
  timer ??= setTimeout(() => {
    timer = null;
    // A new page would close a list that is being chosen from.
    document.activeElement.matches("select") ? refreshSoon() : refresh();
  }, LIVE_MILLISECONDS);
}

function listen() {
  const events = new EventSource("v1/events");
  for (const kind of ["message", "observed", "reorg"]) events.addEventListener(kind, refreshSoon);
  events.addEventListener("reorg", () => known.names.clear());
  events.onopen = () => {
    connection.textContent = "live";
    refresh();
  };
  events.onerror = () => {
    connection.textContent = "no connection";
    if (events.readyState === EventSource.CLOSED) setTimeout(listen, 5000);
  };
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
function applyTheme() {
  const theme = localStorage.getItem("theme") ?? (prefersDark.matches ? "dark" : "light");
  document.documentElement.dataset.theme = theme;
  document.querySelector("#theme").textContent = theme === "dark" ? "Light" : "Dark";
  refresh();
}
prefersDark.addEventListener("change", applyTheme);
document.querySelector("#theme").addEventListener("click", () => {
  localStorage.setItem("theme", document.documentElement.dataset.theme === "dark" ? "light" : "dark");
  applyTheme();
});
document.querySelector("#skip").addEventListener("click", () => main.focus());

applyTheme();
listen();
