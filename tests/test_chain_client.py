"""The sender and the follower against anvil, and the devnet's chain against web3."""

import asyncio

import pytest

from devnet.chain.server import local_chain
from fedledger import Federation, Key
from node.chain.follower import Follower
from node.chain.rpc import RefusedError, Rpc
from node.chain.sender import Sender
from node.errors import ChainError, ConfigError
from node.home import Home
from proxies import rpc_provider
from support import TINY_TASK, anvil, give_coins, web3_at, write_task

PAYEE = "0x" + "11" * 20
ANVILS_FIRST_KEY = "ac0974bec39a17e36ba4a6b4d238ff944bacb478cbed5efcae784d7bf4f2ff80"


@pytest.fixture
def url():
    with anvil() as address:
        yield address


@pytest.fixture
def key(url):
    made = Key.generate()
    give_coins(url, made.address)
    return made


@pytest.fixture
def admit(tmp_path, url, key):
    federation = Federation.create(
        write_task(tmp_path / "task", TINY_TASK), tmp_path / "owner", rpc=url, key=key
    )
    return lambda name: federation.admit(
        key, Key.generate().card, tmp_path / name, name=name, weight=1
    )


async def pooled(rpc, other_than=None):
    async with asyncio.timeout(20):
        while True:
            for by_nonce in (await rpc("txpool_content"))["pending"].values():
                for transaction in by_nonce.values():
                    if transaction["hash"] != other_than:
                        return transaction
            await asyncio.sleep(0.02)


@pytest.mark.parametrize("dropped", [False, True])
def test_a_stuck_or_dropped_transaction_is_sent_again_for_more_and_mined_once(url, key, dropped):
    async def scenario():
        async with Rpc(url) as rpc:
            await rpc("evm_setAutomine", False)
            sending = asyncio.create_task(
                Sender(rpc, key, bump_seconds=0.3).send(PAYEE, b"", 21_000, 7)
            )
            first = await pooled(rpc)
            if dropped:
                await rpc("anvil_dropTransaction", first["hash"])
            second = await pooled(rpc, other_than=first["hash"])
            assert second["nonce"] == first["nonce"]
            assert int(second["maxFeePerGas"], 16) > 1.2 * int(first["maxFeePerGas"], 16)
            await rpc("evm_mine")
            assert (await sending)["status"] == "0x1"
            assert await rpc.number("eth_getBalance", PAYEE, "latest") == 7

    asyncio.run(scenario())


def test_a_transaction_behind_one_that_a_reorg_undid_does_not_block_the_key(url, key):
    async def scenario():
        async with Rpc(url) as rpc, asyncio.timeout(30):
            sender, fork = Sender(rpc, key), await rpc("evm_snapshot")
            await sender.send(PAYEE, b"", 21_000, 1)
            await rpc("evm_setAutomine", False)
            stranded = asyncio.create_task(sender.send(PAYEE, b"", 21_000, 1))
            await pooled(rpc)
            await rpc("evm_revert", fork)
            with pytest.raises(ChainError, match="a reorg left a gap"):
                await stranded
            await rpc("anvil_dropAllTransactions")
            await rpc("evm_setAutomine", True)
            assert (await sender.send(PAYEE, b"", 21_000, 2))["status"] == "0x1"

    asyncio.run(scenario())


def test_one_keys_transactions_take_turns_through_an_outage(url, key):
    calls = []

    def flaky(call, answer):
        calls.append(call)
        return None if len(calls) % 7 == 0 else answer

    async def scenario(provider):
        async with Rpc(provider, patient=True) as rpc:
            sender = Sender(rpc, key)
            await asyncio.gather(*(sender.send(PAYEE, b"", 21_000, 1) for _ in range(6)))

    with rpc_provider(url, flaky) as provider:
        asyncio.run(scenario(provider))
    assert web3_at(url).eth.get_balance(PAYEE) == 6


def test_the_ledger_waits_for_confirmations_and_follows_a_reorg(tmp_path, url, admit):
    async def scenario():
        async with Rpc(url) as rpc:
            follower = await Follower.start(
                rpc, Home(tmp_path / "owner").locator().amended(confirmations=2)
            )

            async def names_after(blocks):
                await rpc("anvil_mine", hex(blocks))
                await follower.sync()
                return [member.name for member in follower.ledger.members]

            fork = await rpc("evm_snapshot")
            admit("orphan")
            assert await names_after(1) == []
            assert await names_after(1) == ["orphan"]
            await rpc("evm_revert", fork)
            admit("heir")
            assert await names_after(5) == ["heir"]

    asyncio.run(scenario())


def capping(call, answer):
    query = call["params"][0]
    wide = int(query["toBlock"], 16) - int(query["fromBlock"], 16) > 2
    return {"error": {"code": -32005, "message": "range too large"}} if wide else answer


@pytest.mark.parametrize(
    ("tamper", "complete"),
    [
        (capping, True),
        (lambda call, answer: {"result": answer["result"][:3]}, True),
        (lambda call, answer: {"result": answer["result"][:-1]}, False),
    ],
)
def test_a_provider_that_caps_or_truncates_logs_is_paged_or_caught(
    tmp_path, url, admit, tamper, complete
):
    for name in "abcdef":
        admit(name)
    with rpc_provider(
        url, lambda c, a: tamper(c, a) if c["method"] == "eth_getLogs" else a
    ) as provider:
        federation = Federation.open(tmp_path / "owner", rpc=provider)
        if complete:
            assert [peer.name for peer in federation.peers()] == list("abcdef")
        else:
            with pytest.raises(ChainError, match="events that the contract counts"):
                federation.peers()


def test_an_invite_does_not_pass_on_the_owners_api_key(tmp_path, url, key):
    with rpc_provider(url, lambda call, answer: answer) as provider:
        task = write_task(tmp_path / "task", TINY_TASK)
        federation = Federation.create(task, tmp_path / "owner", rpc=f"{provider}/SECRET", key=key)
        federation.admit(key, Key.generate().card, tmp_path / "invite", name="a", weight=1)
    assert "SECRET" not in (tmp_path / "invite").read_text()


def test_a_create_cut_short_while_funding_keeps_its_folder_and_admit_finishes_it(
    tmp_path, url, key
):
    def dying(call, answer):
        return None if (tmp_path / "owner" / "federation.json").exists() else answer

    task = write_task(tmp_path / "task", TINY_TASK)
    with rpc_provider(url, dying) as provider, pytest.raises(ChainError, match="HTTP 503"):
        Federation.create(task, tmp_path / "owner", rpc=provider, key=key)
    federation = Federation.open(tmp_path / "owner", rpc=url)
    for name in "ab":
        federation.admit(key, Key.generate().card, tmp_path / name, name=name, weight=1)
    assert federation.status().budget == 10 * 1000 * 10**18


def test_public_keys_are_refused_on_other_chains():
    async def scenario(url):
        async with Rpc(url) as rpc:
            assert Sender(rpc, Key.generate())
            for public in (Key(b"\1" * 32, devnet=True), Key(bytes.fromhex(ANVILS_FIRST_KEY))):
                with pytest.raises(ConfigError, match="development key"):
                    Sender(rpc, public)

    with anvil("--chain-id", 10) as url:
        asyncio.run(scenario(url))


def test_the_devnets_chain_serves_web3_refuses_bad_transactions_and_reopens(tmp_path):
    account, path = Key.generate().account(), tmp_path / "chain.sqlite"
    good = {
        "to": PAYEE,
        "value": 5,
        "gas": 21_000,
        "gasPrice": 10**10,
        "nonce": 0,
        "chainId": 31337,
    }
    faults = {
        "chain id": {"chainId": 1},
        "nonce too high": {"nonce": 1},
        "Insufficient gas": {"data": b"x"},
    }
    faults |= {"insufficient funds": {"value": 10**30}, "base fee": {"gasPrice": 1}}

    def pay(url):
        web3 = web3_at(url)
        sent = web3.eth.send_raw_transaction(account.sign_transaction(good).raw_transaction)
        assert web3.eth.get_transaction_receipt(sent).gasUsed == 21_000
        assert web3.eth.fee_history(2, "latest", [50]).oldestBlock == 0
        return web3.eth.get_block("latest", True).hash.to_0x_hex()

    async def scenario():
        async with local_chain(path, [account.address]) as url, Rpc(url) as rpc:
            for message, change in faults.items():
                raw = account.sign_transaction(good | change).raw_transaction.to_0x_hex()
                with pytest.raises(RefusedError, match=message):
                    await rpc("eth_sendRawTransaction", raw)
            head = await asyncio.to_thread(pay, url)
        async with local_chain(path, writable=False) as url, Rpc(url) as rpc:
            assert (await rpc.block("latest"))["hash"] == head
            assert await rpc.number("eth_getBalance", PAYEE, "latest") == 5

    asyncio.run(scenario())


def test_transactions_sent_at_once_are_each_mined_when_their_call_returns(tmp_path):
    accounts = [Key.generate().account() for _ in range(30)]
    transfer = {"to": PAYEE, "value": 1, "gas": 21_000, "gasPrice": 10**10, "chainId": 31337}
    signed = [account.sign_transaction(transfer | {"nonce": 0}) for account in accounts]

    async def scenario():
        funded = [account.address for account in accounts]
        async with local_chain(tmp_path / "chain.sqlite", funded) as url, Rpc(url) as rpc:

            async def block_of(one):
                sent = await rpc("eth_sendRawTransaction", one.raw_transaction.to_0x_hex())
                return int((await rpc("eth_getTransactionReceipt", sent))["blockNumber"], 16)

            blocks = set(await asyncio.gather(*map(block_of, signed)))
            assert await rpc.number("eth_getBalance", PAYEE, "latest") == len(signed)
            assert await rpc.number("eth_blockNumber") == len(blocks) < len(signed)

    asyncio.run(scenario())
