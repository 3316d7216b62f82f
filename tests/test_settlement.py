import asyncio
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from incentives.scores import FULL, Score, decode_scores, encode_scores
from incentives.settlement import NEUTRAL, Payout, Standing, median_scores, settle
from node.audit.arithmetic import check_balances, check_rounds
from node.audit.report import Report
from scripted import scripted

scores = st.none() | st.builds(Score, st.integers(-FULL, FULL), st.integers(-FULL, FULL))
standings = st.builds(
    Standing, st.integers(1, 10**6), st.integers(0, 10_000), st.integers(0, 10**21)
)


def test_the_worked_payout_of_the_docs():
    medians = {
        0: Score(24_000, 22_000),
        1: Score(9000, 10_000),
        2: Score(-9000, -9000),
        3: Score(0, 0),
    }
    before = [
        Standing(100, 5000, 0),
        Standing(200, 5000, 25),
        Standing(100, 5000, 0),
        Standing(100, 5000, 0),
    ]
    verdicts, payouts = settle(medians, dict(enumerate(before)), 1000, by_weight=False)
    assert [verdict.accepted for verdict in verdicts] == [True, True, False, False]
    assert payouts == [
        Payout(0, 6250, 400, 0),
        Payout(1, 5858, 200, 0),
        Payout(2, 3750, 0, 225),
        Payout(3, 5000, 0, 0),
    ]


def test_medians_skip_the_author_and_need_a_majority_of_seats():
    sheets = {
        0: [Score(900, 900), Score(5, 5)],
        1: [Score(-3, 10), Score(5, 5)],
        2: [Score(0, 21), None],
    }
    assert median_scores([0, 1], sheets, seats=5) == {0: Score(-1, 15), 1: None}


@given(st.lists(scores))
def test_a_sheet_decodes_to_what_was_encoded(sheet):
    assert decode_scores(encode_scores(sheet)) == sheet


@given(st.lists(st.tuples(scores, standings), max_size=12), st.integers(1, 10**21), st.booleans())
def test_whatever_the_committee_says_its_damage_is_bounded(rows, reward, by_weight):
    medians, before = ({n: row[side] for n, row in enumerate(rows)} for side in (0, 1))
    verdicts, payouts = settle(medians, before, reward, by_weight)
    total = sum(before[n].weight for n in medians if medians[n])
    assert sum(payout.reward for payout in payouts) <= reward
    for verdict, payout in zip(verdicts, payouts, strict=True):
        was = before[payout.member]
        assert abs(payout.reputation - was.reputation) <= NEUTRAL // 2
        assert max(payout.reward, payout.debt - was.debt) * total <= 2 * was.weight * reward
        assert verdict.accepted or payout.reward == 0


@pytest.mark.parametrize(("members", "committee"), [(3, 5), (7, 4), (18, 7)])
def test_the_contract_draws_and_settles_as_python_does(tmp_path, members, committee):
    """The audit's replay is the oracle: random weights, scores, absences and withheld reveals."""
    rng = random.Random(members)

    def score():
        size = rng.choice([3, 3000, FULL])
        return (
            None if rng.random() < 0.15 else Score(*(rng.randint(-size // 2, size) for _ in "sh"))
        )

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
                await script.score(
                    {seat: [score() for _ in ledger.round.authors] for seat in sorted(ledger.due)},
                    silent,
                )
                await script.attest(rng.randbytes(32), rng.randbytes(32))
            report = Report(chain_id=0, contract="", head_block=0, head_hash="")
            check_rounds(ledger, report)
            await check_balances(script.follower, report)
            assert report.findings == []
            assert report.checked["payouts"] >= 5 * members
            assert any(member.rewards for member in ledger.members)

    asyncio.run(scenario())
