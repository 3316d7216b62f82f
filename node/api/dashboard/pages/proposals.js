import { get } from "../api.js";
import { card, code, h, memberList, note, prose, table } from "../dom.js";

const STATUS = { passed: "passed; it applies from the next round", lapsed: "passed, but no longer applied" };

export default async function proposals() {
  const found = (await get("proposals")).reverse();
  const cells = {
    "Number": (one) => one.number,
    "Amendment": (one) => prose(one.summary),
    "Status": (one) => (one.status === "enacted" ? `enacted after round ${one.after_round}` : (STATUS[one.status] ?? one.status)),
    "In favour": (one) => prose(memberList(one.in_favour)),
    "Against": (one) => prose(memberList(one.against)),
  };
  return [
    h("h1", {}, "Proposals"),
    card(
      "Amendments to this federation",
      found.length ? table("Proposals", found, (one) => one.number, cells) : note("Nobody has proposed one."),
      note("A proposal passes with most members and most of their weight. Members vote with ", code("fedledger vote NUMBER"), "."),
    ),
  ];
}
