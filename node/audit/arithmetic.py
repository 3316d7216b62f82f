"""The checks that need only the chain: committees, medians, payouts and balances."""

from collections.abc import Callable, Iterator
from functools import partial

from incentives.draw import Random, draw_committee, draw_trainers
from incentives.scores import findings_of
from incentives.settlement import fees_of
from node.audit.report import Report
from node.chain.artifacts import LEGACY
from node.chain.contract import Contract
from node.chain.indexer import Indexer
from node.chain.ledger import Ledger
from node.chain.messages import commitment, hash_words
from node.chain.records import Round
from node.config.settings import Settings
from node.learning.tasks.loader import Task
from node.legacy import arithmetic as legacy
from node.legacy.ledger import LegacyLedger
from node.legacy.settlement import Standing
from node.round.selection import selection_after
from node.views.pay import workings_of

type Check = Callable[[Round], Iterator[str]]


def check_rounds(ledger: Ledger, report: Report) -> None:
    check_draw: Check = partial(_check_draw, ledger)
    check_pay: Check = partial(_check_pay, ledger)
    if isinstance(ledger, LegacyLedger):
        standings = {member.id: Standing(member.weight) for member in ledger.members}
        check_draw = partial(legacy.check_draw, ledger)
        check_pay = partial(legacy.check_pay, ledger, standings=standings)
    for round_ in ledger.attempts:
        problems = [*check_draw(round_), *_check_promises(ledger, round_)]
        if any(len(sheet) != 4 * len(round_.manifests) for sheet in round_.sheets.values()):
            problems.append("the score sheets do not fit the submitted updates")
        elif round_.findings or round_.model:
            problems += check_pay(round_)
        for problem in problems:
            report.add("discrepancy", problem, round_.number)
        if not problems:
            report.checked.update(committees=1, payouts=len(round_.payouts))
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
    ledger, block, contract = indexer.ledger, indexer.block, indexer.contract
    if isinstance(ledger, LegacyLedger):
        contract = Contract(indexer.client, LEGACY, ledger.address)
    for member in ledger.members:
        standing, wallet, *_ = await contract.read("memberOf", member.address, block=block)
        stored = vars(standing) | vars(wallet)
        names = {"reputation", "contribution", "evidence", "rewards", "debt", "stake", "claimed"}
        if any(stored[name] != getattr(member, name) for name in names & stored.keys()):
            report.add("discrepancy", f"the events do not add up to {member.address}'s record")
    if await indexer.contract.read("model", block=block) != ledger.model.cid.digest:
        report.add("discrepancy", "the events do not lead to the contract's current model")
    owed = ledger.budget + sum(m.stake + m.rewards - m.claimed for m in ledger.members)
    owed += sum(sale.is_held for sale in ledger.sales) * ledger.rules["modelPrice"]
    if (held := await indexer.token.read("balanceOf", ledger.address, block=block)) < owed:
        report.add("discrepancy", f"the contract holds {held} token units but owes {owed}")


def _check_draw(ledger: Ledger, round_: Round) -> Iterator[str]:
    voids, updates = round_.voids, round_.updates
    committee = draw_committee(
        dict(zip(round_.eligible, ledger.weights(round_.eligible, round_), strict=True)),
        round_.barred,
        None if round_.appeal_of or voids else ledger.rules["committee"],
        _random(round_.seed, round_.number, voids if voids > 1 else 0),
    )
    if committee != list(round_.committee):
        yield "the committee is not the one that the seed draws"
    if updates.attempt == round_.attempt and not updates.named:
        random = _random(round_.seed ^ (2**256 - 1), round_.number, voids)
        trainers = draw_trainers(
            {*round_.eligible}, round_.roster, ledger.rules["trainers"], random
        )
        if trainers != {*updates.trainers}:
            yield "the trainers are not those that the seed draws"


def _random(*words: int) -> Random:
    seed = hash_words(*words)
    return lambda index: int.from_bytes(hash_words(seed, index))


def _check_promises(ledger: Ledger, round_: Round) -> Iterator[str]:
    if (named := round_.updates.named) and not named.trainers >= round_.manifests.keys():
        yield "a member trained that the last round's validators did not name"
    for member, salt in round_.salts.items():
        address, sheet = ledger.address_in(round_, member), round_.sheets[member]
        if commitment(round_.attempt, address, sheet, salt) != round_.commitments.get(member):
            yield f"{address}'s scores are not those it committed to"
    committee = {*round_.committee}
    if round_.model and 2 * len({*round_.model.attesters} & committee) <= len(committee):
        yield "no majority of validators attested the model"


def _check_pay(ledger: Ledger, round_: Round) -> Iterator[str]:
    findings = findings_of(round_.marks.values(), len(round_.manifests), len(round_.committee))
    if findings != [*round_.findings.values()]:
        yield "the medians that the validators attested do not follow from their scores"
    if (outcome := round_.outcome) is None:
        return
    due = {working.payout.member: working.payout for working in workings_of(round_)}
    fields = ("reputation", "contribution", "evidence", "reward")
    wrong = [
        payout.member
        for payout in round_.payouts
        if any(getattr(payout, name) != getattr(due[payout.member], name) for name in fields)
    ]
    places = enumerate(round_.committee)
    unpaid = round_.exposed | {one for at, one in places if outcome.unpaid_validators >> at & 1}
    fees = fees_of(round_.committee, unpaid, round_.sender, ledger.rules["roundFees"])
    wrong += [
        one for one, fee in zip(round_.committee, fees, strict=True) if fee != round_.fees[one]
    ]
    if wrong:
        yield f"the payouts to {', '.join(ledger.addresses(wrong))} do not follow from the scores"
