// The steps from each validator's score of an update to its payout: docs/protocol.md's formulas, with their numbers.

import { h, memberLink, table, verdict } from "../dom.js";
import { amount, fixed, percent, whole } from "../format.js";

const FULL = 32767;
const step = (title, ...children) => h("li", {}, h("strong", {}, `${title}. `), ...children);
const formula = (name, rule, numbers, result) => h("code", { class: "formula" }, `${name} = ${rule} = ${numbers} = ${result}`);
const change = (before, after) => `from ${fixed(before)} to ${fixed(after)}`;
const term = (value) => (value < 0 ? `(${whole(value)})` : whole(value));

export function steps(update) {
  const isLegacy = update.contribution === null; // Under contracts 1 to 3.
  const given = (kind) => ([, score]) => (score ? whole(score[kind]) : "no score");
  const scale = isLegacy
    ? "32,767, the largest number that a score can hold, stands for all that the round's updates did together."
    : "32,767, the largest number that a score can hold, stands for the whole loss, had the member had all of the weight.";
  const reputation = change(update.reputation_before, update.reputation);
  return h("ol", { class: "steps" },
    step("Scores", `What the update took off the loss, by each validator's measure. ${scale}`,
      table(`Scores in round ${update.round}`, Object.entries(update.scores), ([validator]) => validator, {
        "Validator": ([validator]) => [memberLink(validator), isLegacy && validator === update.author && " (its own: not counted)"],
        "Shared set": given("shared"),
        "Hold-out": given("holdout"),
      })),
    update.median
      ? [median(update, isLegacy), (isLegacy ? legacySteps : currentSteps)(update, reputation)]
      : step("No median", `Most validators gave no score, so it earns nothing. The reputation went ${reputation}.`),
    isLegacy && step("Debt", `${amount(update.debt_before)} before and ${amount(update.debt)} after. A gain first repays it, and a harm adds to it.`),
    step("Payout", `${amount(update.reward)} tokens for training.`));
}

function median({ median: { shared, holdout } }, isLegacy) {
  const meaning = ` So the score is ${whole(shared)}, which ${shared < 0 ? "adds" : "takes off"} ${percent(Math.abs(shared) / FULL)} of the loss.`;
  return step("Median", `${whole(shared)} on the shared set and ${whole(holdout)} on the hold-outs.`, !isLegacy && meaning);
}

function currentSteps(update, reputation) {
  const weight = update.accepted
    ? `It made up ${percent(update.influence)} of the aggregate, and its author has ${percent(update.share)} of the weight. A reputation below 0.5 lowers the former.`
    : "Only the reputation from before a round decides that.";
  return [
    step("Weight", "The update was ", verdict(update), `. ${weight}`),
    step("Reputation", `It went ${reputation}. It moves by at most 0.5 a round, and stays between 0 and 0.6.`, reputationFormulas(update)),
    step("Contribution", contribution(update)),
    step("Claim", claim(update)),
  ];
}

function reputationFormulas({ accepted, margin, median: { shared }, formula: f }) {
  if (!accepted) return formula("change", "2 × score / 32,767", `2 × ${term(shared)} / 32,767`, fixed((2 * shared) / FULL));
  return [
    " Harm counts only beyond a margin, which moves with the spread: how much the validators disagree.",
    formula("margin", "max(spread, mean spread) + 164 − min(mean score, 0)", `max(${whole(f.spread)}, ${whole(f.mean_spread)}) + 164 − min(${whole(f.mean_score)}, 0)`, whole(margin)),
    formula("change", "8 × (score + margin) / 32,767", `8 × (${whole(shared)} + ${whole(margin)}) / 32,767`, fixed((8 * (shared + margin)) / FULL)),
  ];
}

function contribution({ paid, accepted, contribution_before: before, contribution: after, median: { shared, holdout }, formula: f }) {
  if (!paid) return `An unpaid round leaves it at ${fixed(after)}.`;
  const [old, added] = [whole(f.evidence_before), whole(f.evidence)];
  return [
    `The member's Shapley values so far went ${change(before, after)} times an average member's. Par is the round's mean positive score, and evidence is how much a round tells.`,
    formula("merit", `min(score, max(hold-out, par)) / par, from −1 to ${accepted ? 2 : 0}`, `min(${whole(shared)}, max(${whole(holdout)}, ${whole(f.par)})) / ${whole(f.par)}`, fixed(f.merit)),
    formula("contribution", "the mean of the old one and the merit, by evidence", `(${fixed(before)} × ${old} + ${fixed(f.merit)} × ${added}) / (${old} + ${added})`, fixed(after)),
  ];
}

function claim({ paid, accepted, forfeited, by_weight, effort, share, claim, cap, reputation, round_reward, formula: f }) {
  if (!paid || forfeited || !accepted) return "None, for the reason above.";
  const reward = amount(round_reward);
  if (by_weight) return `${percent(share)} of the weight earns ${amount(claim)} of the round's ${reward} tokens.`;
  return [
    `The round's ${reward} tokens are shared by points, up to a cap. A contribution within a tenth of 1 counts as 1, and any other is moved that far towards it.`,
    formula("effort", "min(3 × (|score| + spread) / the mean of that, 1)", `min(3 × ${whole(f.effect)} / ${whole(f.mean_effect)}, 1)`, fixed(effort)),
    formula("points", "weight × min(reputation, 0.5) × contribution × effort", `${whole(f.weight)} × ${fixed(Math.min(reputation, 0.5))} × ${fixed(f.shrunk)} × ${fixed(effort)}`, fixed(f.claim_points)),
    formula("claim", "reward × points / everyone's points", `${reward} × ${fixed(f.claim_points)} / ${fixed(f.all_claim_points)}`, amount(claim)),
    formula("cap", "2 × reward × share of the weight", `2 × ${reward} × ${percent(share)}`, amount(cap)),
  ];
}

function legacySteps(update, reputation) {
  const { paid, by_weight, worth, points, median, share, claim, cap, credit, accepted, bar } = update;
  const rule = by_weight
    ? "pay follows weight"
    : `must be above ${fixed(bar)}${bar < 0.5 ? " (the bar is lower than 0.5 while a member has earned more than it owes)" : ""}`;
  const judged = step("Reputation", `It went ${reputation}, and ${rule}, so the update is `, verdict(update), ".");
  const reward = `the round's ${amount(update.round_reward)} tokens`;
  if (!paid) return [judged, step("Claim", "None, since the round is unpaid.")];
  if (by_weight) return [judged, step("Claim", `${percent(share)} of the weight earns as much of ${reward}: ${amount(claim)}.`)];
  const limited = worth < median.shared ? `The hold-outs bear out only ${whole(worth)} of that. ` : "";
  const forfeit = !accepted && Number(claim) > 0 ? "A rejected update earns nothing, so the" : "The";
  return [
    judged,
    step("Claim", `${limited}${whole(worth)} of ${whole(points)} points are ${amount(claim)} of ${reward}.`),
    step("Cap", `Twice its ${percent(share)} of the weight is ±${amount(cap)}. ${forfeit} credit is ${amount(credit)}.`),
  ];
}
