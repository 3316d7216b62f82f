// Asks the server each second whether anything is new, and says how current the page is.
// A stream would hold one of the six connections that a browser allows all tabs together.

import { get, known } from "./api.js";
import { counted, whole } from "./format.js";

const POLL_MILLISECONDS = 1000;
const ANSWER_SECONDS = 3;
const BEHIND_MILLISECONDS = 3000;

/** `shown` gives the `version` on the page and `when` it was asked for; `onNews` is to update it. */
export async function watch(shown, onNews) {
  const element = document.querySelector("#connection");
  const say = (text, isBad = false) => {
    if (element.textContent !== text) element.textContent = text;
    element.classList.toggle("bad", isBad);
  };
  document.addEventListener("visibilitychange", () => say("checking…"));
  for (let currentAt = 0; ; await new Promise((done) => setTimeout(done, POLL_MILLISECONDS))) {
    if (document.hidden) continue;
    const sync = await get("sync", {}, { seconds: ANSWER_SECONDS, secret: null }).catch(() => null);
    const { version, when } = shown();
    const isShown = sync !== null && version === sync.generation + sync.version;
    currentAt = isShown ? performance.now() : Math.max(currentAt, when);
    const asOf = known.federation ? `; as of block ${whole(known.federation.block)}` : "";
    if (!sync) say(`server unreachable${asOf}`, true);
    else if (!sync.is_current) say(`chain unreachable${asOf}`, true);
    else if (version === null || performance.now() - currentAt > BEHIND_MILLISECONDS) say("not up to date", true);
    else say(sync.confirmations ? `live, after ${counted(sync.confirmations, "confirmation")}` : "live");
    if (sync && !isShown) onNews();
  }
}
