"""The sender and the indexer against anvil, and the devnet's chain against web3."""

import asyncio

import pytest
from eth_utils import keccak
from web3.exceptions import ContractLogicError

from devnet.chain.server import local_chain
from fedledger import Federation, Key
from node.chain.artifacts import CODEC, TOKEN
from node.chain.client import Client
from node.chain.contract import Contract, _explained
from node.chain.indexer import Indexer
from node.chain.sender import Sender
from node.errors import ChainError, ConfigError, RefusedError, RevertedError
from node.storage.home import Home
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


async def pooled(client, other_than=None):
    async with asyncio.timeout(20):
        while True:
            for by_nonce in (await client.request("txpool_content"))["pending"].values():
                for transaction in by_nonce.values():
                    if transaction["hash"] != other_than:
                        return transaction
            await asyncio.sleep(0.02)


@pytest.mark.parametrize("dropped", [False, True])
def test_a_stuck_or_dropped_transaction_is_sent_again_for_more_and_mined_once(url, key, dropped):
    async def scenario():
        async with Client(url) as client:
            await client.request("evm_setAutomine", False)
            sending = asyncio.create_task(
                Sender(client, key, bump_seconds=0.3).send({"to": PAYEE, "value": 7}, 21_000)
            )
            first = await pooled(client)
            if dropped:
                await client.request("anvil_dropTransaction", first["hash"])
            second = await pooled(client, other_than=first["hash"])
            assert second["nonce"] == first["nonce"]
            assert int(second["maxFeePerGas"], 16) > 1.2 * int(first["maxFeePerGas"], 16)
            await client.request("evm_mine")
            assert (await sending)["status"] == 1
            assert await client.eth.get_balance(PAYEE) == 7

    asyncio.run(scenario())


def test_a_transaction_behind_one_that_a_reorg_undid_does_not_block_the_key(url, key):
    async def scenario():
        async with Client(url) as client, asyncio.timeout(30):
            sender, fork = Sender(client, key), await client.request("evm_snapshot")
            await sender.send({"to": PAYEE, "value": 1}, 21_000)
            await client.request("evm_setAutomine", False)
            stranded = asyncio.create_task(sender.send({"to": PAYEE, "value": 1}, 21_000))
            await pooled(client)
            await client.request("evm_revert", fork)
            with pytest.raises(ChainError, match="a reorg left a gap"):
                await stranded
            await client.request("anvil_dropAllTransactions")
            await client.request("evm_setAutomine", True)
            assert (await sender.send({"to": PAYEE, "value": 2}, 21_000))["status"] == 1

    asyncio.run(scenario())


def test_one_keys_transactions_take_turns_through_an_outage(url, key):
    calls = []

    def flaky(call, answer):
        calls.append(call)
        return None if len(calls) % 7 == 0 else answer

    async def scenario(provider):
        async with Client(provider, patient=True) as client:
            sender = Sender(client, key)
            await asyncio.gather(
                *(sender.send({"to": PAYEE, "value": 1}, 21_000) for _ in range(6))
            )

    with rpc_provider(url, flaky) as provider:
        asyncio.run(scenario(provider))
    assert web3_at(url).eth.get_balance(PAYEE) == 6


def test_the_ledger_waits_for_confirmations_and_follows_a_reorg(tmp_path, url, admit):
    async def scenario():
        async with Client(url) as client:
            indexer = await Indexer.start(
                client, Home(tmp_path / "owner").locator().amended(confirmations=2)
            )

            async def names_after(blocks):
                await client.request("anvil_mine", hex(blocks))
                await indexer.sync()
                return [member.name for member in indexer.ledger.members]

            fork = await client.request("evm_snapshot")
            admit("orphan")
            assert await names_after(1) == []
            assert await names_after(1) == ["orphan"]
            await client.request("evm_revert", fork)
            admit("heir")
            assert await names_after(5) == ["heir"]

    asyncio.run(scenario())


def capping(call, answer):
    query = call["params"][0]
    wide = int(query["toBlock"], 16) - int(query["fromBlock"], 16) > 2
    error = {"code": -32005, "message": "range too large"}
    return {"jsonrpc": "2.0", "id": call["id"], "error": error} if wide else answer


@pytest.mark.parametrize(
    ("tamper", "complete"),
    [
        (capping, True),
        (lambda call, answer: answer | {"result": answer["result"][:3]}, True),
        (lambda call, answer: answer | {"result": answer["result"][:-1]}, False),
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


def test_an_error_sent_with_http_400_is_a_refusal_and_not_an_outage(url):
    async def scenario(provider):
        async with Client(provider, patient=True) as client, asyncio.timeout(10):
            with pytest.raises(RefusedError, match="range too large"):
                await client.eth.get_logs({"fromBlock": 0, "toBlock": 9})

    with rpc_provider(
        url, lambda c, a: capping(c, a) if c["params"] else a, refusal=400
    ) as provider:
        asyncio.run(scenario(provider))


def test_a_contract_cannot_make_a_reader_fetch_a_url(url):
    lookup = keccak(b"OffchainLookup(address,string[],bytes,bytes4,bytes)")[:4] + CODEC.encode(
        ["address", "string[]", "bytes", "bytes4", "bytes"],
        [PAYEE, ["https://127.0.0.1:1/{sender}/{data}"], b"", bytes(4), b""],
    )

    def reverting(call, answer):
        error = {"code": 3, "message": "execution reverted", "data": "0x" + lookup.hex()}
        return {"jsonrpc": "2.0", "id": 1, "error": error} if call["params"] else answer

    async def scenario(provider):
        async with Client(provider) as client:
            with pytest.raises(RevertedError):
                await Contract(client, TOKEN, PAYEE).read("decimals")

    with rpc_provider(url, reverting) as provider:
        asyncio.run(scenario(provider))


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
        async with Client(url) as client:
            assert Sender(client, Key.generate())
            for public in (Key(b"\1" * 32, devnet=True), Key(bytes.fromhex(ANVILS_FIRST_KEY))):
                with pytest.raises(ConfigError, match="development key"):
                    Sender(client, public)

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
        async with local_chain(path, [account.address]) as url, Client(url) as client:
            for message, change in faults.items():
                raw = account.sign_transaction(good | change).raw_transaction.to_0x_hex()
                with pytest.raises(RefusedError, match=message):
                    await client.request("eth_sendRawTransaction", raw)
            head = await asyncio.to_thread(pay, url)
        async with local_chain(path, writable=False) as url, Client(url) as client:
            assert (await client.block("latest"))["hash"].to_0x_hex() == head
            assert await client.eth.get_balance(PAYEE) == 5

    asyncio.run(scenario())


def test_transactions_sent_at_once_are_each_mined_when_their_call_returns(tmp_path):
    accounts = [Key.generate().account() for _ in range(30)]
    transfer = {"to": PAYEE, "value": 1, "gas": 21_000, "gasPrice": 10**10, "chainId": 31337}
    signed = [account.sign_transaction(transfer | {"nonce": 0}) for account in accounts]

    async def scenario():
        funded = [account.address for account in accounts]
        async with local_chain(tmp_path / "chain.sqlite", funded) as url, Client(url) as client:

            async def block_of(one):
                sent = await client.request(
                    "eth_sendRawTransaction", one.raw_transaction.to_0x_hex()
                )
                return int(
                    (await client.request("eth_getTransactionReceipt", sent))["blockNumber"], 16
                )

            blocks = set(await asyncio.gather(*map(block_of, signed)))
            assert await client.eth.get_balance(PAYEE) == len(signed)
            assert await client.eth.block_number == len(blocks) < len(signed)

    asyncio.run(scenario())


def test_a_refusal_whose_values_look_like_a_template_is_still_explained():
    data = keccak(b"AlreadyTheModel(bytes32)")[:4] + b"}{0" + bytes(29)
    with pytest.raises(RevertedError, match="AlreadyTheModel"), _explained():
        raise ContractLogicError("execution reverted", "0x" + data.hex())


def test_one_handle_follows_a_chain_that_grows_shrinks_and_moves_its_clock(tmp_path, url, key):
    task, node = write_task(tmp_path / "task", TINY_TASK), web3_at(url).provider
    federation = Federation.create(task, tmp_path / "owner", rpc=url, key=key)

    def names_after_admitting(name):
        federation.admit(key, Key.generate().card, tmp_path / name, name=name, weight=1)
        return [peer.name for peer in federation.peers()]

    assert names_after_admitting("a") == ["a"]
    snapshot = node.make_request("evm_snapshot", [])["result"]
    assert names_after_admitting("b") == ["a", "b"]
    node.make_request("evm_revert", [snapshot])
    assert names_after_admitting("c") == ["a", "c"]
    assert federation.propose(key, "rounds", 1).status == "open"
    node.make_request("evm_increaseTime", [8 * 86400])
    node.make_request("evm_mine", [])
    assert federation.proposals()[0].status == "expired"
