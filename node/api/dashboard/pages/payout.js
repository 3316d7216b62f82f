// The steps from each validator's score of an update to its payout.

import { known } from "../api.js";
import { h, memberLink, table, verdict } from "../dom.js";
import { REJECTIONS, amount, fixed, percent, whole } from "../format.js";

const step = (title, ...children) => h("li", {}, h("strong", {}, `${title}. `), children);
const change = (before, after) => `from ${fixed(before)} to ${fixed(after)}`;

export function steps(update) {
  const isLegacy = update.contribution === null;
  const rows = Object.entries(update.scores).map(([validator, score]) => [
    [memberLink(validator), isLegacy && validator === update.author && " (its own: not counted)"],
    ...(score ? [whole(score.shared), whole(score.holdout)] : ["no score", "no score"]),
  ]);
  const reputation = change(update.reputation_before, update.reputation);
  const scale = isLegacy ? "" : " 32,767 is the whole loss, if the member had all of the weight.";
  return h("ol", { class: "steps" },
    step("Scores", `What the update took off the loss, by each validator's measure.${scale}`, table("Scores", ["Validator", "Shared set", "Hold-out"], rows)),
    update.median
      ? [
        step("Median", `${whole(update.median.shared)} on the shared set and ${whole(update.median.holdout)} on the hold-outs.`),
        (isLegacy ? legacySteps : currentSteps)(update, reputation),
      ]
      : step("No median", h("span", { class: "bad" }, "Rejected. "), `${REJECTIONS[update.rejection]} The reputation went ${reputation}.`),
    isLegacy && step("Debt", `${amount(update.debt_before)} before and ${amount(update.debt)} after. A gain first repays it, and a harm adds to it.`),
    step("Payout", `${amount(update.reward)} tokens for training.`));
}

function currentSteps(update, reputation) {
  const weight = update.accepted
    ? `It made up ${percent(update.influence)} of the aggregate, and its author has ${percent(update.share)} of the weight. A reputation below 0.5 lowers the former.`
    : "Its author had no reputation left before the round. It was still scored, and a positive score brings the member back.";
  return [
    step("Weight", "The update was ", verdict(update), `. ${weight}`),
    step("Reputation", `It went ${reputation}.`, update.accepted && ` It falls only if the median is below −${whole(update.margin)}, since validators differ by that much.`),
    step("Contribution", `The member's Shapley values so far went ${change(update.contribution_before, update.contribution)} times an average member's.`),
    step("Claim", claim(update)),
  ];
}

function claim({ paid, accepted, forfeited, by_weight, effort, share, claim, cap }) {
  if (!paid) return UNPAID;
  if (forfeited) return "None: the member appealed, and the larger committee found no grounds.";
  if (!accepted) return "None, since the update was not used.";
  if (by_weight) return `${percent(share)} of the weight earns ${amount(claim)} tokens.`;
  const slight = effort < 1 ? ` This update changed the losses so little that only ${percent(effort)} of that counts.` : "";
  return `The reward is shared by weight, reputation and contribution.${slight} That gives ${amount(claim)} tokens, and the cap is ${amount(cap)}.`;
}

const UNPAID = "None: this round's trainers were chosen by what they declared, so it is unpaid.";

/** Under contracts 1 to 3. */
function legacySteps(update, reputation) {
  const { paid, by_weight, worth, points, median, share, claim, cap, credit, accepted } = update;
  const judged = step("Reputation", `It went ${reputation}, and `, by_weight ? "pay follows weight, so the update is " : `must be above ${fixed(update.bar)}, so the update is `, verdict(update), ".");
  const reward = `the round's ${amount(known.federation.round_reward)} tokens`;
  if (!paid) return [judged, step("Claim", UNPAID)];
  if (by_weight) return [judged, step("Claim", `${percent(share)} of the weight earns as much of ${reward}: ${amount(claim)}.`)];
  const limited = worth < median.shared ? `The hold-outs bear out only ${whole(worth)} of that. ` : "";
  const forfeit = !accepted && Number(claim) > 0 ? "A rejected update earns nothing, so the" : "The";
  return [
    judged,
    step("Claim", `${limited}${whole(worth)} of ${whole(points)} points are ${amount(claim)} of ${reward}.`),
    step("Cap", `Twice its ${percent(share)} of the weight is ±${amount(cap)}. ${forfeit} credit is ${amount(credit)}.`),
  ];
}
