// From an address to the content of its page.

import { Failure } from "./api.js";
import member from "./pages/member.js";
import members from "./pages/members.js";
import overlay from "./pages/overlay.js";
import overview from "./pages/overview.js";
import proposals from "./pages/proposals.js";
import provenance from "./pages/provenance.js";
import round from "./pages/round.js";
import rounds from "./pages/rounds.js";

const ROUTES = [
  [/^$/, overview],
  [/^members$/, members],
  [/^members\/((?:0x)?[0-9a-f]{40})$/i, member],
  [/^rounds$/, rounds],
  [/^rounds\/(\d{1,8})$/, round],
  [/^proposals$/, proposals],
  [/^overlay$/, overlay],
  [/^models(?:\/(bafyrei[a-h][a-z2-7]{51}))?$/i, provenance],
];

export function parse(hash) {
  const [path, query] = hash.replace(/^#\/?/, "").split("?");
  return { path: path.replace(/\/$/, ""), query: new URLSearchParams(query) };
}

export function contentOf({ path, query }) {
  for (const [pattern, page] of ROUTES) {
    const match = pattern.exec(path);
    if (match) return page(query, match[1]?.toLowerCase());
  }
  throw new Failure(404, "There is no such page. The link may have been cut short or mistyped.");
}
