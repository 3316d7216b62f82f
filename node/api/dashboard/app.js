// Shows the page that the address names, and keeps it in step with the chain.

import { Failure, get, known, learn } from "./api.js";
import { chartsDrawn } from "./charts.js";
import { watch } from "./connection.js";
import { card, h, link } from "./dom.js";
import { contentOf, parse } from "./routes.js";
import { Fragment, render } from "./vendor/preact.mjs";

const main = document.querySelector("main");
const problem = document.querySelector("#problem");
let shown = { hash: null, path: null, version: null, when: 0 };
let loading = null;
let pointerUp = null;

async function load() {
  const own = (loading = { hash: location.hash, ...parse(location.hash), version: null, when: performance.now() });
  let content;
  try {
    const sync = await get("sync");
    own.version = sync.generation + sync.version;
    await learn(sync.generation);
    content = await contentOf(own);
  } catch (error) {
    if (!(error instanceof Failure)) reportError(error);
    if (error.status !== 404) own.version = null; // It is then tried again.
    if (own.hash === shown.hash && error.status !== 404 && !shown.isError) {
      if (loading === own) [problem.textContent, loading, shown.version] = [`This page could not be updated. ${error.message}`, null, null];
      return;
    }
    content = errorPage(error);
    own.isError = true;
  }
  await pointerUp;
  if (loading === own) await show(own, content);
  if (loading !== own) return;
  loading = null;
  if (own.isOutdated) load();
}

const errorPage = (error) => [
  h("h1", {}, "Cannot show this"),
  card("Why",
    h("p", { role: "alert" }, error instanceof Failure ? error.message : "The dashboard has a fault; the browser's console has the details."),
    h("p", {}, error.status === 404 ? link("", "Go to the overview") : "This page keeps trying.")),
];

async function show(page, content) {
  const { anchorNode, anchorOffset, focusNode, focusOffset, isCollapsed } = getSelection();
  const selected = String(getSelection());
  // With another key, nothing that components remember is carried over to another page or chain.
  render(h(Fragment, { key: `${known.generation} ${page.path}` }, ...content), main);
  if (page.path !== shown.path && shown.path !== null) {
    scrollTo(0, 0);
    main.focus({ preventScroll: true });
  } else if (!isCollapsed && String(getSelection()) !== selected && anchorNode.isConnected && focusNode.isConnected) {
    // A row that moves in a sorted table drops the selection in it.
    const within = (node, offset) => [node, Math.min(offset, node.length ?? node.childNodes.length)];
    getSelection().setBaseAndExtent(...within(anchorNode, anchorOffset), ...within(focusNode, focusOffset));
  }
  [shown, problem.textContent] = [page, ""];
  document.title = `${main.querySelector("h1").textContent} · fedledger`;
  for (const anchor of document.querySelectorAll("header nav a")) {
    anchor.ariaCurrent = anchor.hash === `#/${page.path.split("/")[0]}` ? "page" : null;
  }
  await chartsDrawn();
  main.dataset.shown = page.hash;
}

// Nothing moves between the press and the release of a click.
main.addEventListener("pointerdown", (event) => {
  if (event.button !== 0 || event.target.closest("select")) return; // Their menus swallow the release.
  pointerUp = new Promise((done) => {
    for (const end of ["pointerup", "pointercancel"]) addEventListener(end, () => setTimeout(done), { once: true });
    setTimeout(done, 2000);
  });
});

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
function applyTheme() {
  const theme = localStorage.getItem("theme") ?? (prefersDark.matches ? "dark" : "light");
  document.documentElement.dataset.theme = theme;
  document.querySelector("#theme").textContent = theme === "dark" ? "Light" : "Dark";
  load();
}
prefersDark.addEventListener("change", applyTheme);
document.querySelector("#theme").addEventListener("click", () => {
  localStorage.setItem("theme", document.documentElement.dataset.theme === "dark" ? "light" : "dark");
  applyTheme();
});
document.querySelector("#skip").addEventListener("click", () => main.focus());
addEventListener("hashchange", load);
// A refresh waits for the load under way: were it to replace it, a slow page might never show.
addEventListener("refresh", () => (loading ? (loading.isOutdated = true) : load()));

main.replaceChildren();
applyTheme();
watch(() => shown, () => loading ?? load());
