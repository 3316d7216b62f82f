import { get } from "../api.js";
import { card, columns, h, memberLink, note, table } from "../dom.js";
import { bytes, counted } from "../format.js";
import { Pager } from "../pager.js";
import { load, ring } from "./ring.js";

const KEY = "Thicker links carried more shards, relayed ones included. The bars outside the ring show direct traffic.";
const SCOPES = {
  all: KEY,
  own: `${KEY} A node knows only its own traffic.`,
  none: "These are the links that the roster plans. Only a devnet or a member's node knows their traffic.",
};

export default async function overlay(query) {
  const { nodes, links, traffic } = await get("overlay");
  const [linkPager, memberPager] = [new Pager(query, "page", 15), new Pager(query, "members", 15)];
  return [
    h("h1", {}, "Overlay"),
    columns(
      card(`${counted(nodes.length, "member")}, ${counted(links.length, "link")}`, ring(nodes, links), note(SCOPES[traffic], " A hollow member only dials out.")),
      card("Shard traffic",
        table("Links", linkPager.slice(links.toSorted((a, b) => load(b) - load(a))), (one) => one.source + one.target, {
          From: (one) => memberLink(one.source),
          To: (one) => memberLink(one.target),
          Sent: (one) => bytes(one.sent),
          Received: (one) => bytes(one.received),
        }),
        linkPager.controls),
    ),
    card("Direct traffic",
      table("Members", memberPager.slice(nodes), (one) => one.address, {
        Member: (one) => memberLink(one.address),
        Sent: (one) => bytes(one.sent_directly),
        Received: (one) => bytes(one.received_directly),
      }),
      memberPager.controls,
      note("A validator that is not an author's neighbour dials it for its update.")),
  ];
}
