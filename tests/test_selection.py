"""Who trains: each selector against its paper, the floor, and what declarations cannot buy."""

import asyncio
import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedledger import Federation
from incentives.rotation import goes_by_turns, longest_waiting
from incentives.scores import Score
from incentives.selectors import Candidate, Pool, oort
from node.audit.auditor import AuditOptions, audit
from node.chain.declaration import Declaration
from node.chain.records import Selection
from node.config.choices import SELECTORS
from node.learning.training.learner import Learner
from node.round.selection import pool_after, selection_after
from scripted import make_peers, run_until, scripted
from support import TINY_TASK, cli, devnet, write_task


def tally(selector, candidates, count, round_=2, times=2000):
    """The share of seeds under which each is chosen."""
    choose = SELECTORS.load(SELECTORS.check(selector))
    pools = (Pool(round_, count, candidates, seed=n.to_bytes(2)) for n in range(times))
    chosen = Counter(member for pool in pools for member in choose(pool))
    return [chosen[one.member] / times for one in candidates]


declarations = st.builds(Declaration.decode, st.binary(min_size=8, max_size=8))


@given(st.floats(), st.floats())
def test_any_declaration_encodes_to_finite_numbers(loss, seconds):
    decoded = Declaration.decode(Declaration(loss, seconds).encode())
    assert all(0 <= value < math.inf for value in decoded)
    assert not 1e-30 < loss < 1e30 or decoded.loss == pytest.approx(loss)


@pytest.mark.parametrize("name", SELECTORS.defaults)
@given(
    st.lists(st.tuples(st.none() | declarations, st.integers(0, 9)), max_size=9), st.integers(1, 9)
)
def test_a_selector_fills_every_place_whatever_is_declared(name, rows, count):
    candidates = [
        Candidate(member, member + 1, 1000 * turn, *declared or (), turn=turn)
        for member, (declared, turn) in enumerate(rows)
    ]
    chosen = SELECTORS.load(SELECTORS.check(name))(Pool(10, count, candidates))
    assert len(chosen) == len({*chosen} & {*range(len(rows))}) == min(count, len(rows))


def test_chances_by_lot_and_by_reputation():
    candidates = [Candidate(0, 9, 1000), Candidate(1, 1, 3000), Candidate(2, 1, 6000)]
    assert tally("random", candidates, 2) == pytest.approx([2 / 3] * 3, abs=0.03)
    assert tally("reputation", candidates, 1) == pytest.approx([0.1, 0.3, 0.6], abs=0.03)


def test_power_of_choice_takes_the_higher_loss_of_two_drawn_by_weight():
    candidates = [Candidate(0, 2, loss=1), Candidate(1, 1, loss=2), Candidate(2, 1, loss=3)]
    without_the_last = 1 / 2 * 1 / 2 + 1 / 4 * 2 / 3
    expected = [0, without_the_last, 1 - without_the_last]
    assert tally("power-of-choice:2", candidates, 1) == pytest.approx(expected, abs=0.03)


def test_fedcs_chooses_evenly_among_those_in_time_and_then_the_next_fastest():
    candidates = [Candidate(n, 1, seconds=s) for n, s in enumerate([9, 1, 5, 30, 20])]
    assert tally("fedcs:10", candidates, 1) == pytest.approx([1 / 3] * 3 + [0, 0], abs=0.03)
    assert tally("fedcs:10", candidates, 4) == [1, 1, 1, 0, 1]


def test_tifl_takes_one_tier_by_its_speed_and_its_loss():
    candidates = [Candidate(n, 1, loss=[1, 3, 2][n // 2], seconds=n) for n in range(6)]
    wanted = np.repeat([1 / 3, 1.5 / 3, 0.5 / 3], 2)
    assert tally("tifl:3", candidates, 2) == pytest.approx(wanted, abs=0.03)


def test_divfl_takes_a_trainer_from_each_group_of_like_gradients():
    signs = [0x000000, 0x000001, 0x000003, 0xFFFF00, 0xFFFF01, 0x00FFFF]
    shares = tally(
        "divfl:6", [Candidate(n, 1, loss=one) for n, one in enumerate(signs)], 3, times=50
    )
    assert [sum(shares[:3]), sum(shares[3:5]), shares[5]] == pytest.approx([1, 1, 1])


def test_oort_weighs_loss_waiting_and_speed_and_explores():
    known = [Candidate(0, 100, 0, 2.0, 10, 4), Candidate(1, 50, 0, 1.0, 40, 1)]
    age = 0.1 * math.log(5)
    expected = {0: 1 + math.sqrt(age / 4), 1: (50 / 200 + math.sqrt(age)) * (20 / 40) ** 2}
    assert oort.utilities(known, 5, wanted=20) == pytest.approx(expected)
    fresh = [Candidate(2, 1, seconds=10), Candidate(3, 1, seconds=20)]
    assert tally("oort", known + fresh, 2, 5) == pytest.approx([1, 0, 0.8, 0.2], abs=0.03)
    assert tally("oort", known + fresh, 2, 200, times=9) == [1, 1, 0, 0]
    assert oort.paced(0.3, [2] * 20 + [1] * 20 + [3] * 20 + [0] * 19) == pytest.approx(0.35)


@given(st.integers(1, 12), st.integers(1, 5), st.sampled_from([0.1, 0.2, 0.35, 1.0]))
def test_under_a_floor_nobody_waits_longer_than_the_docs_say(members, count, floor):
    candidates = [Candidate(member, 1) for member in range(members)]
    longest = math.ceil(math.ceil(members / count) / floor)
    for number in range(1, 3 * longest):
        if goes_by_turns(number, floor):
            for member in longest_waiting(Pool(number, count, candidates, seed=number.to_bytes(2))):
                candidates[member] = candidates[member]._replace(paid_turn=number)
        assert all(number - one.paid_turn < longest for one in candidates)


def test_inflated_declarations_win_turns_but_not_a_token(tmp_path):
    """The same scores with and without the lie. The last round's validators choose wrongly."""

    async def play(folder, factor):
        folder.mkdir()
        chosen = {"trainers": 2, "selector": "power-of-choice", "participation_floor": 0.5}
        async with scripted(folder, [1] * 4, rounds=5, committee=3, **chosen) as script:
            ledger, settings = script.ledger, script.blobs.charter.settings
            while ledger.ending is None:
                losses = {one: Declaration(1 + one if one else factor, 1) for one in ledger.due}
                await script.submit(dict.fromkeys(ledger.due, bytes(32)), losses)
                await script.score(
                    {validator: [Score(9000, 9000)] * 2 for validator in sorted(ledger.due)}
                )
                selection = selection_after(ledger, ledger.round, settings, None)
                if ledger.round.number == 5:
                    selection = Selection(selection.trainers, not selection.unpaid)
                await script.attest(bytes(32), bytes(32), selection)
            report = await audit(script.indexer, script.blobs.store, AuditOptions())
            wrong = [one.round for one in report.findings if one.kind == "discrepancy"]
            assert (wrong, report.checked["slates"]) == ([5], 4)
            return ledger.members[0].submitted, [member.rewards for member in ledger.members]

    turns, pay = asyncio.run(play(tmp_path / "honest", 1))
    more_turns, same_pay = asyncio.run(play(tmp_path / "inflated", 100))
    assert more_turns > turns
    assert same_pay == pay
    assert all(pay)


def test_a_tasks_own_selector_runs_and_is_audited_only_when_named(tmp_path):
    code = TINY_TASK + "def last(pool): return [one.member for one in pool.candidates[-2:]]"

    async def scenario():
        chosen = {"trainers": 3, "selector": "task:last", "committee": 3}
        async with scripted(tmp_path, [1] * 4, code, rounds=2, **chosen) as script:
            ledger, store = script.ledger, script.blobs.store
            await run_until(script, make_peers(script, [Learner] * 4), lambda: ledger.ending == 0)
            assert ledger.settled[1].authors == [2, 3]
            assert all(
                0 < one.seconds < 60 and one.loss
                for one in pool_after(ledger, ledger.round).candidates[2:]
            )
            assert (await audit(script.indexer, store, AuditOptions())).result == "unchecked"
            report = await audit(script.indexer, store, AuditOptions(task=tmp_path / "task"))
            assert (report.result, report.checked["slates"]) == ("verified", 2)

    asyncio.run(scenario())


def test_a_devnet_of_mixed_speed_and_availability(tmp_path):
    """Each peer has 60 samples, so they take 0.6 s times 1, 2, 4 … 128."""
    settings = 'trainers = 3\nselector = "fedcs:3"\naggregator = "q-ffl"\nsubmit_seconds = 60'
    options = ("--task", write_task(tmp_path / "task", TINY_TASK, settings), "--peers", 8)
    options += ("--speeds", 128, "--availability", 0.6, "--rounds", 6, "--misbehave", "inflate:2")
    rounds = devnet(tmp_path / "run", *options)["rounds"]
    assert {one["updates"] < 3 for one in rounds} == {True, False}
    assert all(one["simulated_seconds"] >= 60 for one in rounds if one["updates"] < 3)
    assert min(one["simulated_seconds"] for one in rounds) <= 4.8
    federation = Federation.open(tmp_path / "run")
    assert [one.rewards > 0 for one in federation.rounds()][1:5] == [False] * 4
    assert {len(federation.round(n).trainers) for n in (1, 6)} == {3}
    report = federation.audit()
    assert report.result == "verified", report.findings
    assert (report.checked["aggregates"], report.checked["slates"]) == (6, 6)


@pytest.mark.parametrize("option", ["--speeds=0.5", "--speeds=nan", "--availability=80"])
def test_impossible_paces_are_refused(tmp_path, option):
    refusal = cli("devnet", "--dir", tmp_path / "run", option, status=1).stderr
    assert f"{option.partition('=')[0]} is the" in refusal
