"""Real peers when the overlay, the first validator or a copier gets in the way of a round."""

import asyncio

import msgspec

from incentives.scores import decode_marks
from node.chain.records import Phase
from node.learning.training.learner import Learner
from node.round.mailbox import Ballot, Submission
from node.round.peer import Endpoint, Peer
from node.round.validator import Validator
from node.system.concurrency import race
from scripted import make_peers, run_until, scripted, skip


def test_a_first_validator_cannot_keep_an_update_off_the_chain(tmp_path):
    async def scenario():
        async with scripted(tmp_path, [1] * 4, rounds=1) as script:
            ledger, peers = script.ledger, make_peers(script, [Learner] * 4)
            censor, victim = ledger.round.committee[:2]
            post, dropped = peers[censor].overlay.mesh.post, asyncio.Event()

            def receive(payload, honest=post.receive):
                if msgspec.msgpack.decode(payload)[:3] != ["Submission", 1, victim]:
                    return honest(payload)
                dropped.set()
                return True

            async def wait():
                await dropped.wait()
                await skip(script, 2900)
                await script.indexer.until(lambda: ledger.due == {victim})
                await skip(script, 400)
                await asyncio.Future()

            post.receive = receive
            await race(run_until(script, peers, lambda: ledger.settled), wait())
            assert ledger.settled[0].accepted == [0, 1, 2, 3]

    asyncio.run(scenario())


def test_forged_and_damaged_messages_change_nothing(tmp_path):
    async def scenario():
        async with scripted(tmp_path, [1] * 3, rounds=1) as script:
            ledger, peers = script.ledger, make_peers(script, [Learner] * 3)
            signature = script.keys[0].sign_hash(bytes(32))
            for peer in peers:
                receive = peer.overlay.mesh.post.receive
                for member in (0, 1, 2, 900):
                    assert receive(
                        msgspec.msgpack.encode(Submission(1, member, bytes(32), signature))
                    )
                    forged = Ballot(1, member, bytes(32), bytes(64), (bytes(12), bytes(32)))
                    assert receive(msgspec.msgpack.encode(forged))
                assert not receive(b"\xdd\x7f\xff\xff\xff")
                assert not receive(msgspec.msgpack.encode(Submission(99, 0, bytes(32), signature)))
            await run_until(script, peers, lambda: ledger.settled)
            assert ledger.settled[0].accepted == [0, 1, 2]
            assert [call.name for call in ledger.calls[1]][-2:] == ["Submitted", "Agreed"]

    asyncio.run(scenario())


def test_a_validator_who_copies_the_opened_scores_is_exposed(tmp_path):
    async def scenario():
        async with scripted(tmp_path, [1] * 4, rounds=1) as script:
            ledger, peers = script.ledger, make_peers(script, [Learner] * 4)

            class Copier(Validator):
                """It commits to a guess, waits for the others' sheets, and commits to one."""

                async def agree(self, _):
                    ballots = self.ballots
                    ballots.share(self.ballot)
                    await ballots.until(lambda: ballots.has_all(ballots.openings))
                    self.copied = ballots.openings[0][0]
                    await script.commit({3: decode_marks(self.copied)})

                async def reveal(self):
                    await script.call(3, "reveal", 1, [(3, self.copied, script.salt(3))])

            peers[3]._handler.validator_type = Copier
            await run_until(script, peers, lambda: ledger.settled)
            assert ledger.round.exposed == {3}
            assert [ledger.round.fees[member] > 0 for member in range(4)] == [True] * 3 + [False]

    asyncio.run(scenario())


def test_with_no_listener_no_round_counts_and_nobody_loses(tmp_path):
    async def scenario():
        async with scripted(tmp_path, [1] * 3, fetch_seconds=0.2) as script:
            ledger = script.ledger
            handlers = [peer._handler for peer in make_peers(script, [Learner] * 3)]
            peers = [Peer(handler, Endpoint()) for handler in handlers]

            async def wait():
                await skip(script, 3300)
                await script.indexer.until(lambda: ledger.phase is Phase.SCORE)
                await skip(script, 1500)
                await script.indexer.until(lambda: ledger.voids)
                await asyncio.sleep(1)

            await race(run_until(script, peers, lambda: False), wait())
            assert (ledger.round.number, ledger.budget, ledger.due) == (1, ledger.funded, {0, 1, 2})
            assert {(one.reputation, one.submitted) for one in ledger.members} == {(5000, 1)}

    asyncio.run(scenario())
