import asyncio
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from incentives.appeal import is_outvoted
from incentives.odds import capture_odds, majority_odds
from incentives.scores import FULL, Refusal, Score, decode_marks, encode_scores
from incentives.settlement import NEUTRAL, Payout, Standing, Verdict, median_scores, settle
from node.audit.arithmetic import check_balances, check_rounds
from node.audit.report import Report
from scripted import scripted

scores = st.none() | st.builds(Score, st.integers(-FULL, FULL), st.integers(-FULL, FULL))
standings = st.builds(
    Standing, st.integers(1, 10**6), st.integers(0, 10_000), *[st.integers(0, 10**21)] * 2
)


def test_the_worked_payout_of_the_docs():
    rows = [
        (Standing(100, 5000, 0), Score(20_000, 19_000), True, Payout(0, 6250, 400, 0)),
        (Standing(100, 5000, 25), Score(8000, 2362), True, Payout(1, 6250, 75, 0)),
        (Standing(100, 5000, 0, 300), Score(-4000, 1000), True, Payout(2, 4237, 0, 100)),
        (Standing(100, 5000, 0), Score(-8000, -9000), False, Payout(3, 3750, 0, 200)),
        (Standing(100, 5000, 0), Score(0, 0), False, Payout(4, 5000, 0, 0)),
        (Standing(100, 5000, 0), None, False, Payout(5, 3750, 0, 0)),
    ]
    before, medians, accepted, expected = zip(*rows, strict=True)
    workings = settle(dict(enumerate(medians)), dict(enumerate(before)), 1000, False)
    assert [one.verdict.accepted for one in workings] == list(accepted)
    assert [one.payout for one in workings] == list(expected)


@pytest.mark.parametrize(
    ("members", "hostile", "majority", "capture"),
    [(20, 4, 496 / 15504, 0), (20, 8, 4592 / 15504, 56 / 15504), (5, 2, 0, 0), (4, 3, 1, 1)],
)
def test_the_odds_of_capture_with_five_validators(members, hostile, majority, capture):
    assert majority_odds(members, hostile, 5) == pytest.approx(majority)
    assert capture_odds(members, hostile, 5) == pytest.approx(capture)


def test_a_validator_appeals_over_other_medians_or_validity_but_not_over_rounding():
    verdicts = [Verdict(0, True, True, 9000, -5), Verdict(1, False, False, 0, 0)]
    assert not is_outvoted([Score(9010, 7000), None], verdicts)
    assert is_outvoted([Score(8000, -5), None], verdicts)
    assert is_outvoted([Score(9000, -5), Score(0, 0)], verdicts)
    assert is_outvoted([None, None], verdicts)


def test_medians_skip_the_author_and_need_a_majority_of_validators():
    sheets = {
        0: [Score(900, 900), Score(5, 5)],
        1: [Score(-3, 10), Score(5, 5)],
        2: [Score(0, 21), None],
    }
    assert median_scores([0, 1], sheets, validators=5) == {0: Score(-1, 15), 1: None}


@given(st.lists(scores | st.sampled_from(Refusal)))
def test_a_sheet_decodes_to_what_was_encoded(sheet):
    assert decode_marks(encode_scores(sheet)) == sheet


@given(st.lists(st.tuples(scores, standings), max_size=12), st.integers(1, 10**21), st.booleans())
def test_whatever_the_committee_says_its_damage_is_bounded(rows, reward, by_weight):
    medians, before = ({n: row[side] for n, row in enumerate(rows)} for side in (0, 1))
    workings = settle(medians, before, reward, by_weight)
    total = sum(before[n].weight for n in medians if medians[n])
    assert sum(one.payout.reward for one in workings) <= reward
    for verdict, payout, *_ in workings:
        was = before[payout.member]
        assert abs(payout.reputation - was.reputation) <= NEUTRAL // 2
        assert max(payout.reward, payout.debt - was.debt) * total <= 2 * was.weight * reward
        assert verdict.accepted or payout.reward == 0


@pytest.mark.parametrize(("members", "committee"), [(3, 5), (7, 4), (18, 7)])
def test_the_contract_draws_and_settles_as_python_does(tmp_path, members, committee):
    """The audit's replay is the oracle: random weights, scores, absences, withheld reveals
    and an appeal."""
    rng = random.Random(members)

    def score():
        size = rng.choice([3, 3000, FULL])
        if rng.random() < 0.15:
            return rng.choice([None, *Refusal])
        return Score(*(rng.randint(-size // 2, size) for _ in "sh"))

    def sheets(ledger):
        return {
            validator: [score() for _ in ledger.round.authors] for validator in sorted(ledger.due)
        }

    async def scenario():
        weights = [rng.choice([1, 10**6, rng.randint(1, 10**6)]) for _ in range(members)]
        async with scripted(tmp_path, weights, committee=committee, rounds=6) as script:
            ledger = script.ledger
            while not ledger.settled or ledger.ending is None:
                absent = [max(ledger.due)] * (members > 3 and ledger.attempt % 3 == 0)
                for member in ledger.due - {*absent}:
                    await script.call(member, "submit", ledger.attempt, rng.randbytes(32))
                if absent:
                    await script.time_out()
                silent = [max(ledger.due)] * (members > 3 and ledger.attempt == 2)
                await script.score(sheets(ledger), silent)
                if ledger.may_appeal and ledger.round.number == 4:
                    await script.call(min(ledger.due), "appeal", ledger.attempt)
                    await script.score(sheets(ledger))
                await script.attest(rng.randbytes(32), rng.randbytes(32))
            report = Report(chain_id=0, contract="", head_block=0, head_hash="")
            check_rounds(ledger, report)
            await check_balances(script.indexer, report)
            assert report.findings == []
            assert report.checked["payouts"] >= 5 * members
            assert any(round_.appeal_of for round_ in ledger.settled) == (members > committee)
            assert any(member.rewards for member in ledger.members)

    asyncio.run(scenario())
