"""The rule of pay: by hand, as properties, and the contract against the Python oracle."""

import asyncio
import random

import pytest
from eth_account import Account
from eth_utils import keccak
from hypothesis import given
from hypothesis import strategies as st

from incentives.appeal import is_outvoted
from incentives.odds import capture_odds, majority_odds
from incentives.scores import (
    FULL,
    Median,
    Refusal,
    Score,
    decode_findings,
    decode_marks,
    encode_findings,
    encode_scores,
    findings_of,
)
from incentives.settlement import MAX_REPUTATION, NEUTRAL, PAR, Standing, settle
from node.audit.arithmetic import check_balances, check_rounds
from node.audit.report import Report
from node.chain.messages import Domain
from node.chain.records import Phase
from node.identity.keys import Key, signer_of_hash
from scripted import scripted

points = st.integers(-FULL, FULL)
marks = st.none() | st.sampled_from(Refusal) | st.builds(Score, points, points)
medians = st.builds(Median, points, points, st.integers(0, 2 * FULL))
findings = st.none() | st.sampled_from(Refusal) | medians
standings = st.builds(
    Standing,
    st.integers(1, 10**6),
    st.integers(0, MAX_REPUTATION),
    st.integers(-PAR, 2 * PAR),
    st.integers(1, FULL),
)


def played(rounds, members):
    """Each member's total pay, and the last payouts. `rounds` has each round's medians."""
    before, pay = dict.fromkeys(range(members), Standing(1)), [0] * members
    for found in rounds:
        payouts = [one.payout for one in settle(dict(enumerate(found)), before, 10**6, False)]
        before = {one.member: Standing(1, *one[2:5]) for one in payouts}
        pay = [total + one.reward for total, one in zip(pay, payouts, strict=True)]
    return pay, payouts


def test_the_worked_round_of_the_docs():
    rows = [
        (Standing(100), Median(9000, 9000, 500), (True, 6000, 16_945, 1637, 400)),
        (Standing(100), Median(6000, 5000, 500), (True, 6000, 12_297, 1637, 400)),
        (Standing(100), Median(30, 30, 10), (True, 6000, 3110, 1637, 3)),
        (Standing(100), Median(-3000, -3000, 500), (True, 0, -2491, 1637, 0)),
        (Standing(100, 0), Median(1000, 1000, 500), (False, 610, 3055, 1637, 0)),
        (Standing(100), Refusal.STALE, (False, 2500, 10_000, 500, 0)),
    ]
    before, found, expected = zip(*rows, strict=True)
    workings = settle(dict(enumerate(found)), dict(enumerate(before)), 1000, False)
    assert [one.payout[1:] for one in workings] == list(expected)


def test_scores_that_cancel_out_for_ever_cost_nobody_its_place_or_its_pay():
    """As after convergence, where each member's sign persists but validators disagree as much."""
    early = [[Median(12_000, 12_000, 600)] * 3] * 3
    late = [[Median(score, 0, 2000) for score in (1500, 20, -1500)]] * 200
    pay, last = played(early + late, 3)
    assert max(pay) < 1.02 * min(pay)
    assert sum(pay) == pytest.approx(203 * 10**6, rel=1e-4)
    assert {one.reputation for one in last} == {MAX_REPUTATION}


def test_chance_differences_do_not_move_pay_but_lasting_ones_do_even_if_hold_outs_disagree():
    early = [[Median(score, score, 600) for score in (23_000, 24_000, 25_000)]]
    turns = [
        [Median(2000 + 2500 * ((m + n) % 3 - 1), 2000, 1500) for m in range(3)] for n in range(18)
    ]
    pay, _ = played(early + turns, 3)
    assert max(pay) < 1.01 * min(pay)
    lasting = [[Median(score, 0, abs(score)) for score in (-20_000, 2000, 20_000)]] * 18
    pay, _ = played(early + lasting, 3)
    assert 1.1 * pay[0] < pay[1] < pay[2] / 1.1


def test_small_hold_outs_alone_do_not_drive_out_an_honest_site_but_a_sign_flipper():
    """The fourth site's scores are those of examples/hospitals, on hold-outs of 9 to 20 rows."""

    def found(scores):
        others = ((3044, 1447, 4641, 3044), (381, -556, 1318, 381), (3071, 2158, 3984, 3071))
        sheets = [[Score(one, one) for one in row] for row in zip(*others, scores, strict=True)]
        return findings_of(sheets, 4, 4)

    honest = [
        (-10841, -5132, -5765, 2075),
        (2203, -4052, -5835, -10324),
        (-3243, -6896, 82, -8875),
    ]
    assert played([found(scores) for scores in honest * 5], 4)[1][3].reputation >= NEUTRAL
    assert played([found((-11815, -17326, -17334, 12815))], 4)[1][3].reputation == 0


def test_a_good_record_does_not_pay_for_updates_with_no_effect_or_shield_harm():
    early, honest = [[Median(12_000, 12_000, 600)] * 3] * 5, [Median(600, 600, 900)] * 2
    assert played([*early, [*honest, Median(10, 10, 20)]], 3)[1][2].reward < 0.05 * 10**6
    assert not played([*early, *[[*honest, Median(-4000, -4000, 900)]] * 3], 3)[1][2].accepted


@pytest.mark.parametrize(
    ("members", "hostile", "majority", "capture"),
    [(20, 4, 496 / 15504, 0), (20, 8, 4592 / 15504, 56 / 15504), (5, 2, 0, 0), (4, 3, 1, 1)],
)
def test_the_odds_of_capture_with_five_validators(members, hostile, majority, capture):
    assert majority_odds(members, hostile, 5) == pytest.approx(majority)
    assert capture_odds(members, hostile, 5) == pytest.approx(capture)


def test_a_validator_appeals_over_other_medians_or_validity_but_not_over_rounding():
    found = [Median(9000, -5, 0), Refusal.STALE]
    assert not is_outvoted([Score(9010, 7000), Refusal.TWIN], found, has_shared=True)
    assert is_outvoted([Score(8000, -5), Refusal.STALE], found, has_shared=True)
    assert not is_outvoted([Score(-9000, -5), Refusal.STALE], found, has_shared=False)
    for has_shared in (True, False):
        assert is_outvoted([Score(9000, -5), Score(0, 0)], found, has_shared)
        assert is_outvoted([None, Refusal.STALE], found, has_shared)


@given(st.lists(points, min_size=2, max_size=8), st.data())
def test_a_lying_minority_cannot_move_a_median_beyond_the_honest_scores(honest, data):
    lies = data.draw(st.lists(points, max_size=len(honest) - 1))
    sheets = [[Score(score, score)] for score in honest + lies]
    (median,) = findings_of(sheets, 1, len(sheets))
    assert min(honest) <= median.shared <= max(honest)


def test_only_a_majority_makes_an_update_valid_or_refused():
    score, stale = Score(5, 9), Refusal.STALE
    sheets = [[score, stale, score], [score, stale, stale], [score, stale, None]]
    assert findings_of(sheets, 3, validators=5) == [Median(5, 9, 4), stale, None]


@given(st.lists(marks), st.lists(findings))
def test_sheets_and_medians_decode_to_what_was_encoded(sheet, found):
    assert decode_marks(encode_scores(sheet)) == sheet
    assert decode_findings(encode_findings(found)) == found


@given(st.lists(st.tuples(findings, standings), max_size=12), st.integers(0, 10**21), st.booleans())
def test_whatever_the_committee_says_its_damage_is_bounded(rows, reward, by_weight):
    found, before = ({n: row[side] for n, row in enumerate(rows)} for side in (0, 1))
    payouts = [one.payout for one in settle(found, before, reward, by_weight)]
    total = sum(before[n].weight for n in found if isinstance(found[n], Median))
    assert sum(payout.reward for payout in payouts) <= reward
    for payout in payouts:
        was = before[payout.member]
        assert abs(payout.reputation - was.reputation) <= NEUTRAL
        assert -PAR <= payout.contribution <= 2 * PAR
        assert payout.reward * total <= 2 * was.weight * reward
        assert payout.accepted or payout.reward == 0
        assert found[payout.member] is not None or payout[2:5] == was[1:]


def test_what_members_sign_is_eip_712():
    key, address = Key.generate(), "0x" + "12" * 20
    fields = {"attempt": "uint32", "updates": "bytes32", "outcome": "bytes32", "sheets": "bytes"}
    signed = Account.sign_typed_data(
        key.secret,
        {"name": "fedledger", "version": "4", "chainId": 10, "verifyingContract": address},
        {"Agreement": [{"name": name, "type": kind} for name, kind in fields.items()]},
        dict(zip(fields, (7, b"u" * 32, b"o" * 32, b"sheets"), strict=True)),
    )
    message = Domain(10, address).agreement(7, b"u" * 32, b"o" * 32, keccak(b"sheets"))
    assert message == signed.message_hash
    assert signer_of_hash(message, key.sign_hash(message)) == key.address


@pytest.mark.parametrize(
    ("members", "settings"),
    [(3, {}), (7, {"committee": 4}), (18, {"committee": 7, "trainers": 12})],
)
def test_the_contract_draws_and_settles_as_python_does(tmp_path, members, settings):
    """The audit's replay is the oracle: random weights and scores, with absences, a silent
    validator, a void attempt, an appeal and a new seed."""
    rng = random.Random(members)

    def mark():
        size = rng.choice([3, 3000, FULL])
        if rng.random() < 0.15:
            return rng.choice([None, *Refusal])
        return Score(*(rng.randint(-size // 2, size) for _ in "sh"))

    def sheets(ledger):
        return {
            validator: [mark() for _ in ledger.round.authors] for validator in sorted(ledger.due)
        }

    async def play(script):
        ledger, model = script.ledger, (rng.randbytes(32), rng.randbytes(32))
        number, is_first = ledger.round.number, ledger.round.voids == 0
        absent = {max(ledger.due)} if number % 4 == 0 else set()
        await script.submit({member: rng.randbytes(32) for member in sorted(ledger.due - absent)})
        if ledger.phase is Phase.SUBMIT:
            await script.time_out()
        if number == 1 and is_first:
            nothing = [None] * len(ledger.round.authors)
            return await script.agree(dict.fromkeys(ledger.due, nothing), *model)
        if number in (2, 3):
            await script.score(sheets(ledger), silent=[max(ledger.due)] * (number == 2))
        if number == 3 and not ledger.round.is_final:
            await script.call(min(ledger.due), "appeal", ledger.attempt)
        if number == 5 and is_first:
            await script.admit(Key.generate())
        if ledger.phase is Phase.ATTEST:
            return await script.attest(*model)
        return await script.agree(sheets(ledger), *model)

    async def scenario():
        weights = [rng.choice([1, 10**6, rng.randint(1, 10**6)]) for _ in range(members)]
        async with scripted(tmp_path, weights, rounds=7, **settings) as script:
            ledger = script.ledger
            while ledger.ending is None:
                await (script.make_seed() if ledger.phase is Phase.SEED else play(script))
            report = Report(chain_id=0, contract="", head_block=0, head_hash="")
            check_rounds(ledger, report)
            await check_balances(script.indexer, report)
            assert report.findings == []
            assert (len(ledger.settled), ledger.seedings, ledger.voids > 0) == (7, 2, True)
            assert report.checked["payouts"] >= 15
            assert any(round_.appeal_of for round_ in ledger.settled) == (members > 3)
            assert await script.indexer.contract.read("budget") == ledger.budget < 7000 * 10**18

    asyncio.run(scenario())
