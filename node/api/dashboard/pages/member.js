import { get, getPage } from "../api.js";
import { Pager, amended, card, code, columns, figures, h, link, note, table, verdict } from "../dom.js";
import { amount, fixed, nameOf, whole } from "../format.js";
import { historyCharts } from "./history.js";
import { steps } from "./payout.js";

export default async function member(query, id) {
  const peer = await get(`peers/${id}`);
  const [path, pager] = [`peers/${peer.address}/updates`, new Pager(query, "page", 12)];
  const { total } = await getPage(path, { limit: 1 });
  const updates = (await get(path, pager.backwards(total))).reverse();
  const asked = query.get("round");
  const [chosen] = asked ? await get(path, { from_round: asked, to_round: asked }) : updates;
  const hasDebts = peer.contribution === null; // Under contracts 1 to 3.
  const rows = updates.map((update) => [
    h("a", { href: amended({ round: update.round }), "aria-current": update.round === chosen?.round && "true" }, `Round ${update.round}`),
    verdict(update), fixed(update.reputation, 2), amount(update.reward), hasDebts ? amount(update.debt) : fixed(update.contribution, 2),
  ]);
  return [
    h("div", {}, h("h1", {}, h("bdi", {}, nameOf(peer.address))), note(code(peer.address), `, ${peer.status}`)),
    figures(
      ["Reputation", fixed(peer.reputation, 2), "a newcomer has 0.50"],
      ["Rewards", amount(peer.rewards), `${amount(peer.fees)} from fees, ${amount(peer.claimable)} unclaimed`],
      hasDebts ? ["Debt", amount(peer.debt), "comes out of later pay"] : ["Contribution", fixed(peer.contribution, 2), "an average member has 1.00"],
      ["Stake", amount(peer.stake), `${amount(peer.slashed)} slashed`],
      ["Weight", whole(peer.weight)],
    ),
    columns(
      chosen
        ? card(["Its pay in ", link(`rounds/${chosen.round}`, `round ${chosen.round}`)], steps(chosen))
        : card("Its pay", note(asked ? "That round settled no update of this member." : "No round has settled an update of this member.")),
      card("Updates", table("Updates", ["Round", "Verdict", "Reputation", "Reward", hasDebts ? "Debt" : "Contribution"], rows), pager.controls(total)),
    ),
    await historyCharts([peer.address]),
  ];
}
