import { get } from "../api.js";
import { card, code, h, memberList, note, table } from "../dom.js";

const STATUS = { passed: "passed; it applies from the next round", lapsed: "passed, but no longer applied" };

export default async function proposals() {
  const rows = (await get("proposals")).reverse().map((one) => [
    String(one.number),
    one.summary,
    one.status === "enacted" ? `enacted after round ${one.after_round}` : (STATUS[one.status] ?? one.status),
    memberList(one.in_favour),
    memberList(one.against),
  ]);
  return [
    h("h1", {}, "Proposals"),
    card(
      "Amendments to this federation",
      rows.length ? table("Proposals", ["Number", "Amendment", "Status", "In favour", "Against"], rows) : note("Nobody has proposed one."),
      note("A proposal passes with most members and most of their weight. Members vote with ", code("fedledger vote NUMBER"), "."),
    ),
  ];
}
