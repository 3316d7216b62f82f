"""The audit's checks on draws and payouts, for contracts 1 to 3."""

from collections.abc import Iterator

from incentives.draw import draw_by_weight
from incentives.scores import Median
from node.chain.messages import hash_words
from node.chain.records import Round
from node.legacy.draw import appeal_committee_size, draw_trainers
from node.legacy.ledger import LegacyLedger
from node.legacy.settlement import MIN_TO_OUTVOTE, Standing, median_scores, settle


def check_draw(ledger: LegacyLedger, round_: Round) -> Iterator[str]:
    seed, rules = hash_words(round_.seed, round_.attempt), ledger.rules
    eligible = len(round_.eligible)
    validators = min(rules["committee"], eligible)
    by_weight = bool(rules["paysByWeight"]) or eligible < MIN_TO_OUTVOTE
    if round_.appeal_of:
        validators = appeal_committee_size(eligible, len(round_.manifests))
        by_weight = round_.appeal_of.by_weight
    drawn = draw_by_weight(
        {member: ledger.members[member].weight for member in round_.eligible},
        (int.from_bytes(hash_words(seed, place)) for place in range(validators)),
    )
    if (drawn, by_weight) != (list(round_.committee), round_.by_weight):
        yield "the committee is not the one that the seed draws"
    if rules["trainers"] and not (round_.appeal_of or round_.updates.named):
        inverse = bytes(~byte & 0xFF for byte in seed)
        trainers = draw_trainers(
            round_.eligible, rules["trainers"], lambda n: int.from_bytes(hash_words(inverse, n))
        )
        if not trainers >= round_.manifests.keys():
            yield "a member trained that the seed did not draw"


def check_pay(ledger: LegacyLedger, round_: Round, standings: dict[int, Standing]) -> Iterator[str]:
    """Moves `standings` on to what the chain says after the round."""
    medians = median_scores(round_.authors, round_.marks, len(round_.committee))
    workings = settle(medians, standings, round_.reward, round_.by_weight, ledger.version)
    findings = {author: score and Median(*score, 0) for author, score in medians.items()}
    accepted = [author for author, one in zip(medians, workings, strict=True) if one.accepted]
    if (findings, accepted) != (round_.findings, round_.accepted):
        yield "the verdicts do not follow from the revealed scores"
    wrong = []
    for payout, due in zip(round_.payouts, workings, strict=False):
        weight, *_, rewards = standings[payout.member]
        after = Standing(weight, payout.reputation, payout.debt, rewards + payout.reward)
        standings[payout.member] = after
        if after != (weight, due.reputation, due.debt, rewards + due.reward):
            wrong.append(payout.member)
    if wrong:
        names = ", ".join(ledger.addresses(wrong))
        yield f"the payouts to {names} do not follow from the revealed scores"
