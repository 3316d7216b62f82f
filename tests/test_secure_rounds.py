"""Secure aggregation among real peers: what stays secret, and what hostile parties achieve."""

import asyncio
import json
from dataclasses import replace

import msgspec
import numpy as np
import pytest

from devnet.misbehave.alter_score import AlterScore
from devnet.misbehave.befriend import Befriend
from devnet.misbehave.false_probe import FalseProbe
from fedledger import Federation
from incentives.scores import Median, Refusal
from node.identity.keys import share_secret
from node.learning.model.codec import decode_update
from node.learning.training.learner import Learner
from node.learning.valuation.validation import score
from node.round.board import DUE
from node.round.dealer import Dealer
from node.round.families import family_of
from node.round.fetcher import Fetcher
from node.round.holder import Holder
from node.secure.messages import Cause, Step
from node.secure.sections import Section
from node.secure.sharing import RING, Share, agreed_seed
from node.system.concurrency import race
from p2p.errors import MalformedError
from scripted import make_peers, run_until, scripted, skip
from support import cli, devnet

TASK = """
import torch
from torch import nn
from torch.utils.data import TensorDataset

def build_model():
    return nn.Sequential(nn.Linear(30, 40), nn.BatchNorm1d(40), nn.Tanh(), nn.Linear(40, 2))

def samples(seed):
    x = torch.randn(300, 30, generator=torch.Generator().manual_seed(seed))
    return TensorDataset(x, (x.sum(1) > 0).long())

def load_data(path):
    return samples(1)

def load_shared(path):
    return samples(2)
"""


def played(folder, arrange=None, until=lambda ledger: ledger.settled, members=4):
    """`arrange` gets the ledger and the handlers. A wait for a member in `absent` takes no time."""

    async def scenario():
        weights = range(5, 5 + members)
        async with scripted(folder, weights, TASK, rounds=1, secure_aggregation=True) as script:
            peers, stalls = make_peers(script, [Learner] * members), asyncio.Queue()
            script.handlers = [peer._handler for peer in peers]
            for handler in script.handlers:
                handler.stalled = stalls.put_nowait
            absent = arrange and arrange(script.ledger, script.handlers)

            async def pass_time():
                while True:
                    if (stall := await stalls.get()) and stall.members == absent:
                        await skip(script, max(stall.until - script.indexer.now(), 0) + 2)
                        await script.indexer.sync()

            await race(run_until(script, peers, lambda: until(script.ledger)), pass_time())
            return script

    return asyncio.run(scenario())


def test_a_last_model_with_buffers_may_not_move_by_momentum(tmp_path):
    async def scenario():
        async with scripted(tmp_path, [1, 1, 1], TASK, rounds=1, momentum=0.9) as script:
            peers = make_peers(script, [Learner] * 3)
            await run_until(script, peers, lambda: script.ledger.settled)
            first, last = script.ledger.models
            before, honest = [await script.blobs.read_model(one) for one in (first, last)]
            fetcher = Fetcher(
                script.indexer, script.blobs, None, family_of(script.blobs.charter).verify
            )
            await fetcher._check(last, honest)
            bias = before.tensors["3.bias"] + np.float32([1.5 * before.ceiling, 0])
            far = replace(before, tensors={**before.tensors, "3.bias": bias})
            with pytest.raises(MalformedError, match="the model moved by"):
                await fetcher._check(last, far)

    asyncio.run(scenario())


def test_all_holders_but_one_learn_nothing_and_scores_are_the_open_ones(tmp_path):
    tallies, updates = [], {}

    def arrange(_, handlers):
        class Watched(Holder):
            async def run(self):
                tallies.append(self)
                return await super().run()

            def own_opening(self):
                self.own = super().own_opening()
                return self.own

        for handler in handlers:

            def watched(round_, base, own=handler.make_update, me=handler.me):
                updates[me] = own(round_, base)
                return updates[me]

            handler.holder_type, handler.make_update = Watched, watched

    script = played(tmp_path, arrange)
    ledger, tally, victim = script.ledger, tallies[0], 2
    round_, change = ledger.settled[0], tally.terms.sections[Section.CHANGE]
    assert [call.name for call in ledger.calls[1]][-2:] == ["Submitted", "Agreed"]

    dealing, holder = tally.dealt[victim]
    masked = next(one for one in tallies if one.me == holder)._masked[victim]
    seeds = [
        agreed_seed(
            share_secret(script.keys[member], ledger.address),
            key,
            tally.transcript.purpose("mask", victim, member),
        )
        for member, key in zip(tally.terms.holders, dealing.keys, strict=True)
    ]
    true = script.handlers[victim].secure.summand(round_).sections[Section.CHANGE][:]

    def likeness(known):
        return abs(np.corrcoef(Share(known, [masked])[change].view(np.int64), true)[0, 1])

    assert likeness(seeds) > 0.9999
    assert max(likeness(seeds[:n] + seeds[n + 1 :]) for n in range(4)) < 5 / len(true) ** 0.5
    assert {len(row.products) for row in tally.own.rows.values()} == {4}

    base = asyncio.run(script.blobs.read_model(round_.base))
    opened = [decode_update(script.blobs.schema, base.tensors, updates[m]) for m in range(4)]
    expected = score(script.handlers[0].learner, base, opened, round_.game_weights(range(4)))
    # The declared radius is coarser than the open one, so updates are clipped a little differently.
    lengths = np.array([update.norm for update in opened])
    clipped = np.minimum(lengths, tally.terms.radii[Section.CHANGE])
    ratios = clipped / np.minimum(lengths, np.sort(lengths)[1:3, None])
    found = np.array([one.shared for one in round_.findings.values()])
    wanted = np.array([one.shared for one in expected]) * ratios
    assert np.abs(found / wanted - 1).max(axis=1).min() < 0.01


def test_holders_cannot_leave_authors_out_to_single_one_out(tmp_path):
    class Forgetful(Holder):
        async def _fetch(self, authors):
            return await super()._fetch(author for author in authors if author < 3)

    def arrange(_, handlers):
        for handler in handlers[1:]:
            handler.holder_type = Forgetful

    assert played(tmp_path, arrange, members=5).ledger.settled[0].accepted == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("step", "finding"), [(Step.DEAL, None), (Step.ACKNOWLEDGE, Refusal.UNCONFIRMED)]
)
def test_a_round_settles_at_once_without_an_author_who_falls_silent(tmp_path, step, finding):
    class Silent(Dealer):
        async def run(self):
            await (asyncio.Future() if step is Step.DEAL else super().run())

        async def disputed(self, *_):
            return None

    def arrange(_, handlers):
        handlers[3].dealer_type = Silent
        return {3}

    ledger = played(tmp_path, arrange).ledger
    assert (ledger.attempt, ledger.round.accepted, ledger.round.findings[3]) == (
        1,
        [0, 1, 2],
        finding,
    )
    assert ledger.members[3].contribution == 10_000


@pytest.mark.parametrize("step", [Step.RESCUE, Step.APPROVE, Step.CLOSE])
def test_a_holder_who_starts_again_does_not_contradict_itself(tmp_path, step):
    class Restarted(Holder):
        async def run(self):
            first = Cut(self.board, self._base, self._inspect, self.compute, self._journal)
            with pytest.raises(InterruptedError):
                await first.run()
            return await super().run()

        async def _body(self, own):
            """As if nothing came in time."""
            return [] if own is Step.HOLD or own is step is Step.CLOSE else await super()._body(own)

    class Cut(Holder):
        async def speak(self, own):
            await super().speak(own)
            if own is step:
                raise InterruptedError

    def arrange(_, handlers):
        handlers[2].holder_type = Restarted

    ledger = played(tmp_path, arrange).ledger
    assert (ledger.attempt, ledger.round.accepted) == (1, [0, 1, 2, 3])


def test_after_a_withheld_part_no_sum_of_other_authors_is_revealed(tmp_path):
    revealed = []

    class Watched(Holder):
        async def speak(self, step):
            await super().speak(step)
            if step is Step.REVEAL:
                revealed.append((self.board.round.attempt, len(self.dealt)))

    class Withholding(Holder):
        async def speak(self, step):
            if step is not Step.REVEAL:
                await super().speak(step)

    class Once(Dealer):
        async def run(self):
            await (super().run() if self.board.round.attempt == 1 else asyncio.Future())

    def arrange(_, handlers):
        for handler in handlers[:4]:
            handler.holder_type = Watched
        handlers[4].holder_type, handlers[4].dealer_type = Withholding, Once
        return {4}

    ledger = played(tmp_path, arrange, lambda ledger: ledger.voids == 2, members=5).ledger
    assert ledger.attempts[0].blamed == {4: Cause.SILENT}
    assert revealed == [(1, 5)] * 4
    assert ledger.attempts[1].blamed == {}
    assert ledger.attempts[0].manifests == ledger.attempts[1].manifests


def test_a_holder_who_tells_an_author_of_other_probes_gets_no_share_and_is_barred(tmp_path):
    disputes = []

    class Watched(Dealer):
        async def disputed(self, *given):
            disputes.append(await super().disputed(*given))
            return disputes[-1]

    class TwoFaced(Holder):
        async def speak(self, step):
            if step is Step.OPEN:
                board, other = self.board, self.own_opening()
                other = msgspec.structs.replace(other, dither_seed=bytes(32))
                signed = board.sign(step, self.after, other)
                await board._means.mailbox.send(0, signed)
                await asyncio.sleep(0.3)
            await super().speak(step)

    def arrange(_, handlers):
        handlers[0].dealer_type, handlers[3].holder_type = Watched, TwoFaced

    ledger = played(tmp_path, arrange, lambda ledger: ledger.voids).ledger
    assert disputes == [None]
    assert [*ledger.attempts[0].blamed] == [3]


def test_a_holder_who_speaks_late_cannot_cut_off_the_authors_answers(tmp_path):
    class Late(Holder):
        async def speak(self, step):
            if step is Step.OPEN:
                indexer = self.board._means.indexer
                last = self.board.ledger.deadline - (1 - DUE[step]) * 1800
                await indexer.client.request("evm_increaseTime", int(last - indexer.now()))
                await indexer.client.request("evm_mine")
                await indexer.sync()
            await super().speak(step)

    def arrange(_, handlers):
        handlers[3].holder_type = Late

    ledger = played(tmp_path, arrange).ledger
    assert (ledger.attempt, ledger.round.accepted) == (1, [0, 1, 2, 3])


def test_entries_that_wrap_around_the_ring_are_traced_to_their_author(tmp_path):
    class Wrapping(Dealer):
        def masked(self):
            return Share((), [super().masked(), np.full(self.terms.size, 2**63 - 2**40, RING)])

    def arrange(_, handlers):
        handlers[1].dealer_type = Wrapping

    findings = played(tmp_path, arrange).ledger.settled[0].findings
    assert findings.pop(1) is Refusal.TOO_LONG
    assert all(isinstance(one, Median) for one in findings.values())


@pytest.mark.parametrize(
    ("cheat", "cause"), [(AlterScore, Cause.ALTERED_SCORE), (FalseProbe, Cause.FALSE_PROBE)]
)
def test_a_holder_who_lies_is_blamed_and_holds_no_share_of_the_retry(tmp_path, cheat, cause):
    def arrange(ledger, handlers):
        handlers[ledger.round.committee[0]].holder_type = cheat.holder_type
        return set(ledger.round.committee[1:]) if cheat is FalseProbe else None

    first, retry = played(tmp_path, arrange).ledger.attempts
    assert first.blamed == {first.committee[0]: cause}
    assert (retry.accepted, retry.fees[first.committee[0]]) == ([0, 1, 2, 3], 0)


def test_a_score_that_no_update_can_have_fails_the_attempt(tmp_path):
    """Otherwise one friend could take the blame for any number of others."""

    class Dumping(Holder):
        def own_opening(self):
            opening = super().own_opening()
            if 3 in opening.rows:
                opening.rows[3].products[-1] += 2**56
                opening.rows[4].products[-1] -= 2**56
            return opening

    def arrange(_, handlers):
        handlers[4].holder_type = Dumping
        handlers[3].dealer_type = handlers[4].dealer_type = Befriend.dealer_type

    first, retry = played(tmp_path, arrange, members=5).ledger.attempts
    assert first.void
    assert [retry.findings[3], retry.findings[4]] == [Refusal.TOO_LONG] * 2


def test_a_friends_scores_do_not_bring_an_excluded_member_back_at_once(tmp_path):
    options = ("--peers", 6, "--rounds", 4, "--set", "committee=6", "--misbehave", "cover-up=2")
    cheats = devnet(tmp_path / "run", *options)["peers"][4:]
    histories = [Federation.open(tmp_path / "run").reputation(p["address"]).history for p in cheats]
    assert [0, 0, 0] in [[point.reputation for point in one[1:]] for one in histories]


def audited(run):
    report = json.loads(cli("audit", "--dir", run, "--json").stdout)
    assert report["result"] == "verified"
    return report


def test_a_secure_devnet_trains_and_is_audited_from_its_archive(tmp_path, default_run, open_run):
    run, archive, key = default_run, tmp_path / "run.zip", default_run / "federation.key"
    secret, open_ = (json.loads((one / "report.json").read_text()) for one in (run, open_run))
    assert secret["rounds"][-1]["accuracy"] > open_["rounds"][-1]["accuracy"] - 0.01
    assert "Updates are secret" in cli("status", "--dir", run).stdout
    cli("export", "--dir", run, "--out", tmp_path / "model", "--archive", archive)
    report = json.loads(
        cli("audit", "--archive", archive, "--federation-key", key, "--json").stdout
    )
    assert (report["checked"]["aggregates"], report["checked"]["gradients"]) == (10, 10)
    assert "keeps secret" in cli("contributions", "--dir", run, status=1).stderr


def test_the_audit_names_who_spoils_a_sum_and_the_round_still_settles(tmp_path):
    deeds = {
        "overflow": "beyond the radius",
        "dispute": "disputed a score that was right",
        "bad-shares": "dealt unusable shares",
        "alter-sum": "altered its part of the sum",
    }
    options = ("--peers", 9, "--rounds", 1, "--set", "committee=9", "--misbehave", ",".join(deeds))
    peers = devnet(tmp_path / "run", *options)["peers"]
    incidents = audited(tmp_path / "run")["incidents"]
    for peer, deed in zip(peers[5:], deeds.values(), strict=True):
        assert any(peer["address"] in line and line.endswith(deed) for line in incidents), incidents
    assert not any(peer["address"] in str(incidents) for peer in peers[:5])


def test_a_retry_gives_the_very_model_of_a_round_without_a_fault(tmp_path):
    digests = set()
    for cheat in ("honest", "withhold-part:7"):
        report = devnet(tmp_path / cheat, "--peers", 4, "--rounds", 1, "--misbehave", cheat)
        federation = Federation.open(tmp_path / cheat)
        assert federation.round(1).attempt == (1 if cheat == "honest" else 2)
        digests.add(federation.provenance(report["model"]).digest)
    assert len(digests) == 1


def test_without_a_shared_set_the_hold_outs_gradient_finds_a_sign_flipper(tmp_path, sites):
    cli("init", tmp_path / "task", "--csv", sites[0], "--label", "diagnosis")
    data = [word for site in sites for word in ("--data", site)]
    options = ("--task", tmp_path / "task", *data, "--misbehave", "sign-flip")
    report = devnet(tmp_path / "run", *options)
    *honest, cheat = (int(peer["rewards"]) for peer in report["peers"])
    assert cheat < 0.02 * sum(honest) < min(honest)
    assert report["rounds"][-1]["accuracy"] > 0.93
    assert audited(tmp_path / "run")["checked"]["aggregates"] == len(report["rounds"])
