import { get, getPage, known } from "../api.js";
import { Pager, amended, card, code, columns, figures, h, link, memberLink, note, table, verdict } from "../dom.js";
import { REJECTIONS, amount, fixed, nameOf, percent, whole } from "../format.js";
import { historyCharts } from "./history.js";

export default async function member(query, id) {
  const peer = await get(`peers/${id}`);
  const [path, pager] = [`peers/${peer.address}/updates`, new Pager(query, "page", 12)];
  const { total } = await getPage(path, { limit: 1 });
  const updates = (await get(path, pager.backwards(total))).reverse();
  const asked = query.get("round");
  const [chosen] = asked ? await get(path, { from_round: asked, to_round: asked }) : updates;
  const rows = updates.map((update) => [
    h("a", { href: amended({ round: update.round }), "aria-current": update.round === chosen?.round && "true" }, `Round ${update.round}`),
    verdict(update), fixed(update.reputation, 2), amount(update.reward), amount(update.debt),
  ]);
  return [
    h("div", {}, h("h1", {}, h("bdi", {}, nameOf(peer.address))), note(code(peer.address), `, ${peer.status}`)),
    figures(
      ["Reputation", fixed(peer.reputation, 2), "a newcomer has 0.50"],
      ["Rewards", amount(peer.rewards), `${amount(peer.claimable)} unclaimed`],
      ["Debt", amount(peer.debt), "comes out of later pay"],
      ["Stake", amount(peer.stake), `${amount(peer.slashed)} slashed`],
      ["Weight", whole(peer.weight)],
    ),
    columns(
      chosen
        ? card(["Its pay in ", link(`rounds/${chosen.round}`, `round ${chosen.round}`)], steps(chosen))
        : card("Its pay", note(asked ? "That round settled no update of this member." : "No round has settled an update of this member.")),
      card("Updates", table("Updates", ["Round", "Verdict", "Reputation", "Reward", "Debt"], rows), pager.controls(total)),
    ),
    await historyCharts([peer.address]),
  ];
}

const step = (title, ...children) => h("li", {}, h("strong", {}, `${title}. `), children);

function steps(update) {
  const rows = Object.entries(update.scores).map(([validator, score]) => [
    [memberLink(validator), validator === update.author && " (its own: not counted)"],
    ...(score ? [whole(score.shared), whole(score.holdout)] : ["no score", "no score"]),
  ]);
  const reputation = `from ${fixed(update.reputation_before)} to ${fixed(update.reputation)}`;
  return h("ol", { class: "steps" },
    step("Scores", "What the update took off the loss, by each validator's measure.", table("Scores", ["Validator", "Shared set", "Hold-out"], rows)),
    update.median
      ? [
        step("Median", `${whole(update.median.shared)} on the shared set and ${whole(update.median.holdout)} on the hold-outs.`),
        step("Reputation", `It went ${reputation}, and `, update.by_weight ? "pay follows weight, so the update is " : `must be above ${fixed(update.bar)}, so the update is `, verdict(update), "."),
        claim(update),
      ]
      : step("No median", h("span", { class: "bad" }, "Rejected. "), `${REJECTIONS[update.rejection]} That costs a quarter of the reputation: ${reputation}.`),
    step("Debt", `${amount(update.debt_before)} before and ${amount(update.debt)} after. A gain first repays it, and a harm adds to it.`),
    step("Payout", `${amount(update.reward)} tokens.`));
}

function claim({ paid, by_weight, worth, points, median, share, claim, cap, credit, accepted }) {
  if (!paid) return step("Claim", "None: this round's trainers were chosen by what they declared, so it is unpaid.");
  const reward = `the round's ${amount(known.federation.round_reward)} tokens`;
  if (by_weight) return step("Claim", `${percent(share)} of the weight earns as much of ${reward}: ${amount(claim)}.`);
  const limited = worth < median.shared ? `The hold-outs bear out only ${whole(worth)} of that. ` : "";
  const forfeit = !accepted && Number(claim) > 0 ? "A rejected update earns nothing, so the" : "The";
  return [
    step("Claim", `${limited}${whole(worth)} of ${whole(points)} points are ${amount(claim)} of ${reward}.`),
    step("Cap", `Twice its ${percent(share)} of the weight is ±${amount(cap)}. ${forfeit} credit is ${amount(credit)}.`),
  ];
}
