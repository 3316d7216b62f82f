"""The checks that need only the chain: committees, medians, payouts and balances."""

from collections.abc import Iterator

from eth_utils.crypto import keccak

from incentives.draw import appeal_committee_size, draw_committee, draw_trainers
from incentives.settlement import NEUTRAL, Standing, median_scores, settle
from node.audit.report import Report
from node.chain.contract import commitment
from node.chain.indexer import Indexer
from node.chain.ledger import Ledger
from node.chain.records import Round
from node.config.settings import Settings
from node.learning.tasks.loader import Task
from node.round.selection import selection_after

MIN_TO_OUTVOTE = 4


def check_rounds(ledger: Ledger, report: Report) -> None:
    standings = {member.id: Standing(member.weight, NEUTRAL, 0) for member in ledger.members}
    for round_ in ledger.attempts:
        problems = [*_check_committee(ledger, round_), *_check_pay(ledger, round_, standings)]
        for problem in problems:
            report.add("discrepancy", problem, round_.number)
        if not problems:
            report.checked.update(committees=1, payouts=len(round_.payouts))
        for member, reputation, reward, debt in round_.payouts:
            before = standings[member]
            standings[member] = Standing(before.weight, reputation, debt, before.rewards + reward)
    for record in ledger.reverts:
        if record not in ledger.models:
            message = "the members reverted to a model that no round produced"
            report.add("discrepancy", message, record.round, record.cid)


def check_selections(ledger: Ledger, settings: Settings, task: Task | None, report: Report) -> None:
    for round_ in ledger.settled:
        if round_.selection == selection_after(ledger, round_, settings, task):
            report.checked["slates"] += 1
        else:
            message = f"its validators named other trainers, or pay, than {settings.selector} gives"
            report.add("discrepancy", message, round_.number)


async def check_balances(indexer: Indexer, report: Report) -> None:
    """The events must add up to the contract's state, and the contract must hold what it owes."""
    ledger, block = indexer.ledger, indexer.block
    for member in ledger.members:
        word, profile = await indexer.contract.read("memberOf", member.address, block=block)
        stored = (word.reputation, word.rewards, word.debt, profile.claimed)
        if stored != (member.reputation, member.rewards, member.debt, member.claimed):
            report.add("discrepancy", f"the events do not add up to {member.address}'s record")
    if await indexer.contract.read("model", block=block) != ledger.model.cid.digest:
        report.add("discrepancy", "the events do not lead to the contract's current model")
    owed = ledger.budget + sum(m.stake + m.rewards - m.claimed for m in ledger.members)
    if (held := await indexer.token.read("balanceOf", ledger.address, block=block)) < owed:
        report.add("discrepancy", f"the contract holds {held} token units but owes {owed}")


def _check_committee(ledger: Ledger, round_: Round) -> Iterator[str]:
    seed = keccak(round_.entropy.to_bytes(32) + round_.attempt.to_bytes(32))
    eligible = len(round_.eligible)
    validators = min(ledger.rules["committee"], eligible)
    by_weight = ledger.pays_by_weight or eligible < MIN_TO_OUTVOTE
    if round_.appeal_of:
        validators = appeal_committee_size(eligible, len(round_.manifests))
        by_weight = round_.appeal_of.by_weight
    drawn = draw_committee(
        {member: ledger.members[member].weight for member in round_.eligible},
        (int.from_bytes(keccak(seed + validator.to_bytes(32))) for validator in range(validators)),
    )
    if (drawn, by_weight) != (list(round_.committee), round_.by_weight):
        yield "the committee is not the one that the seed draws"
    if round_.named:
        if not round_.named.trainers >= round_.manifests.keys():
            yield "a member trained that the last round's validators did not name"
    elif ledger.trainers and not round_.appeal_of:
        inverse = bytes(~byte & 0xFF for byte in seed)
        trainers = draw_trainers(
            round_.eligible,
            ledger.trainers,
            lambda left: int.from_bytes(keccak(inverse + left.to_bytes(32))),
        )
        if not trainers >= round_.manifests.keys():
            yield "a member trained that the seed did not draw"
    for member, sheet in round_.sheets.items():
        address, salt = ledger.members[member].address, round_.salts[member]
        if commitment(round_.attempt, address, sheet, salt) != round_.commitments.get(member):
            yield f"{address}'s scores are not those it committed to"
    if round_.model and 2 * len({*round_.model.attesters} & {*drawn}) <= len(drawn):
        yield "no majority of validators attested the model"


def _check_pay(ledger: Ledger, round_: Round, standings: dict[int, Standing]) -> Iterator[str]:
    if not round_.verdicts and not round_.model:
        return
    if any(len(sheet) != len(round_.authors) for sheet in round_.scores.values()):
        yield "the score sheets do not fit the submitted updates"
        return
    medians = median_scores(round_.authors, round_.scores, len(round_.committee))
    workings = settle(medians, standings, round_.reward, round_.by_weight, ledger.version)
    verdicts, payouts = [one.verdict for one in workings], [one.payout for one in workings]
    if verdicts != round_.verdicts:
        yield "the verdicts do not follow from the revealed scores"
    if round_.model and payouts != round_.payouts:
        wrong = {payout.member for payout in {*payouts} ^ {*round_.payouts}}
        names = ", ".join(ledger.addresses(sorted(wrong)))
        yield f"the payouts to {names} do not follow from the revealed scores"
