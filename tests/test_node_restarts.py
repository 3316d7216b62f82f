"""A node process, stopped at chosen points while a scripted member holds the round open."""

import asyncio
from contextlib import ExitStack

from incentives.scores import Score, encode_scores
from node.chain.records import Phase
from node.identity.keys import Key
from node.lifecycle.invite import Invite
from node.system.concurrency import race
from scripted import scripted
from support import FEDLEDGER, running


def test_kills_repeat_nothing_and_sigterm_waits_for_the_seeds_reveal(tmp_path):
    async def play(script, stack):
        ledger, indexer, key = script.ledger, script.indexer, script.keys[0]
        key.save(tmp_path / "key", "")
        Invite.make(script.home, script.blobs.store, ledger, key.card).write(tmp_path / "invite")
        command = (FEDLEDGER, "node", "--invite", "invite", "--key", "key", "--task", "task")
        log = tmp_path / "log"

        async def logged(text, since):
            while text not in log.read_text()[since:]:
                await asyncio.sleep(0.05)

        async def start():
            since = len(log.read_text()) if log.exists() else 0
            more = ("--dir", "node", "--rpc", indexer.client.name)
            node = stack.enter_context(running(*command, *more, log=log, cwd=tmp_path))
            await logged("phase opened", since)
            return node

        async def kill(node):
            node.kill()
            await asyncio.to_thread(node.wait)

        async def skip(seconds):
            await indexer.client.request("evm_increaseTime", seconds)
            await indexer.client.request("evm_mine")

        sent = await indexer.client.eth.get_transaction_count(key.address)
        await skip(3300)  # From now on, it does not wait for the other's update.
        node = await start()
        await indexer.until(lambda: 0 in ledger.round.manifests)
        await kill(node)
        await script.submit({1: bytes(32)})

        await script.commit({1: [Score(9, 9), None]})
        node = await start()
        await indexer.until(lambda: 0 in ledger.round.sheets)
        await kill(node)
        own, missing = ledger.round.marks[0]
        assert (own.shared > 0, missing) == (True, None)
        assert await indexer.client.eth.get_transaction_count(key.address) == sent + 3

        await script.admit(Key.generate())
        opened = (1, encode_scores([Score(9, 9), None]), script.salt(1))
        await script.call(1, "reveal", 1, [opened])
        node = await start()
        await indexer.until(lambda: 0 in ledger.round.attestations)
        root, digest = ledger.round.attestations[0]
        await script.call(1, "attest", 1, script.outcome(root.digest, digest))

        await indexer.until(lambda: ledger.phase is Phase.SEED and ledger.due == {1})
        node.terminate()
        await logged("stopping once", 0)
        await asyncio.sleep(1)
        assert node.poll() is None
        await script.call(1, "commitSeed", bytes(32))
        assert await asyncio.to_thread(node.wait) == 0
        await indexer.sync()
        assert (ledger.phase, ledger.due, ledger.members[0].slashed) == (Phase.SEED_REVEAL, {1}, 0)

    async def scenario():
        async with scripted(tmp_path, [1, 1], fetch_seconds=1) as script, asyncio.timeout(150):
            with ExitStack() as stack:
                await race(script.indexer.run(), play(script, stack))

    asyncio.run(scenario())
