"""Why a member was paid what it was: causes, penalties and validators' records."""

import asyncio
import re
import shutil

import pytest

from fedledger import Federation, Key
from incentives.scores import FULL, Refusal, Score
from node import views
from node.chain.messages import seed_commitment
from node.views.explanations import SENTENCES
from scripted import scripted
from support import ROOT

GOOD = Score(3000, 2500)


async def play(script, marks, liar=None):
    """One round in which those members submit, and get those marks."""
    ledger = script.ledger
    await script.submit({member: bytes([member + 1]) * 32 for member in marks})
    if ledger.phase.label == "submit":
        await script.time_out()
    sheet, lie = [marks[member] for member in sorted(marks)], [Score(-9000, -9000)] * len(marks)
    sheets = {one: lie if one == liar else sheet for one in ledger.round.committee}
    await script.agree(sheets, *[bytes([ledger.attempt]) * 32] * 2)


def causes(ledger, member):
    return [one.cause for one in views.explanations(ledger, ledger.members[member].address)]


def test_each_round_names_its_cause_and_a_liar_stands_out(tmp_path):
    async def scenario():
        async with scripted(tmp_path, [1] * 7, rounds=9) as script:
            ledger = script.ledger
            honest = dict.fromkeys(range(4), GOOD)
            await play(script, honest | {4: Refusal.STALE, 5: Score(-9000, -9000)})
            await play(script, honest | {4: Refusal.STALE, 5: GOOD})
            await script.call(3, "leaveFederation")
            liar = next(one for one in ledger.round.committee if one != 3)
            del honest[3]
            await play(script, honest | {4: GOOD, 5: GOOD}, liar)
            await script.time_out()
            await play(script, honest | {4: GOOD, 5: GOOD})
            return ledger, liar

    ledger, liar = asyncio.run(scenario())
    assert causes(ledger, 6) == ["late", "late", "dormant", "dormant"]
    assert causes(ledger, 3)[2:] == ["late", "left"]
    assert causes(ledger, 4)[:3] == ["stale", "stale", "reputation"]
    assert causes(ledger, 5)[:2] == ["harmful", "reputation"]
    rider, flipper = (views.explanations(ledger, ledger.members[one].address) for one in (4, 5))
    assert "since round 2, when its update was refused as stale" in rider[2].explanation
    assert "since round 1, when its update raised the loss" in flipper[1].explanation
    assert views.record(ledger, ledger.members[4].address).rejections == {
        "stale": 2,
        "reputation": 1,
    }
    assert [peer.faults for peer in views.peers(ledger)] == [one == liar for one in range(7)]
    last = views.round_detail(ledger, 4)
    assert (last.void_attempts, last.attempts[0].status) == (1, "void")
    assert last.attempts[0].reason == "No update was registered in time."


def test_every_slash_of_one_transaction_has_its_round_and_reason(tmp_path):
    async def scenario():
        terms = {"stake": 2000, "penalty": 1500, "trainers": 3}
        async with scripted(tmp_path, [1] * 7, **terms) as script:
            ledger = script.ledger
            await script.admit(Key.generate())
            await play(script, dict.fromkeys(ledger.due, GOOD))
            for member in sorted(ledger.due):
                pledge = seed_commitment(script.keys[member].address, script.salt(member))
                await script.call(member, "commitSeed", pledge)
            for member in range(2, 7):
                await script.call(member, "revealSeed", script.salt(member))
            await script.time_out()
            await play(script, dict.fromkeys(ledger.due, GOOD))
            return ledger

    ledger = asyncio.run(scenario())
    slashes = [one for one in views.round_detail(ledger, 2).penalties if one.kind == "slashed"]
    assert [one.member for one in slashes] == ledger.addresses([0, 1])
    assert {(one.amount, one.reason, one.transaction) for one in slashes} == {
        (1500 * 10**18, "It did not reveal its part of the seed.", slashes[0].transaction)
    }
    second = [causes(ledger, member)[1] for member in range(8)]
    assert (second[:2], second[7]) == (["out of stake"] * 2, "not joined")
    assert sorted(second[2:7]) == ["not selected"] * 2 + ["paid"] * 3
    assert causes(ledger, 7)[0] == "not admitted"
    view = views.federation(ledger)
    assert view.slashed == 3000 * 10**18
    assert view.paid == sum(peer.rewards for peer in views.peers(ledger)) - view.slashed


def test_the_numbers_that_are_shown_give_the_results_that_are_shown(default_run):
    federation = Federation.open(default_run)
    for peer in federation.peers()[:3]:
        found = federation.explanations(peer.address)
        assert sum(one.reward + one.fee for one in found) == peer.rewards
        for update in (one.update for one in found):
            f, score = update.formula, update.median.shared
            assert update.margin == max(f.spread, f.mean_spread) + 164 - min(f.mean_score, 0)
            moved = update.reputation_before + min(8 * (score + update.margin) / FULL, 0.5)
            assert update.reputation == pytest.approx(min(moved, 0.6), abs=1e-4)
            merit = min(score, max(update.median.holdout, f.par)) / f.par
            assert f.merit == pytest.approx(max(min(merit, 2), -1), abs=1e-4)
            total = update.contribution_before * f.evidence_before + f.merit * f.evidence
            mean = total / (f.evidence_before + f.evidence)
            assert update.contribution == pytest.approx(mean, abs=1e-4)
            assert update.effort == pytest.approx(min(3 * f.effect / f.mean_effect, 1))
            part = f.claim_points / f.all_claim_points
            assert update.claim == pytest.approx(update.round_reward * part)


@pytest.mark.parametrize("name", ["run-1", "run-2", "run-3"])
def test_runs_of_earlier_releases_are_explained_too(tmp_path, name):
    shutil.unpack_archive(ROOT / "tests" / "stored" / f"{name}.tar.xz", tmp_path, filter="data")
    federation = Federation.open(tmp_path / "run")
    peers, view = federation.peers(), federation.status()
    for peer in peers:
        assert sum(one.reward for one in federation.explanations(peer.address)) == peer.rewards
        assert sum(one.amount for one in federation.record(peer.address).penalties) == peer.slashed
    assert view.paid == sum(peer.rewards for peer in peers)


def test_every_refusal_has_a_sentence_and_the_docs_list_every_cause():
    assert {one.name.lower().replace("_", " ") for one in Refusal} <= SENTENCES.keys()
    assert SENTENCES.keys() <= {*re.findall("`([a-z ]+)`", (ROOT / "docs/api.md").read_text())}
