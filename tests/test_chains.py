"""The chains and providers that consortia use, and Kubo behind a proxy."""

import asyncio
import time
from http.server import BaseHTTPRequestHandler

import pytest
import rlp
from eth_utils import keccak

from fedledger import Federation, Key, audit_archive
from node.archive.encoding import HEADER, header_of
from node.chain.amounts import in_tokens
from node.chain.client import Client
from node.chain.indexer import Indexer
from node.chain.sender import Sender
from node.errors import ChainError, RefusedError
from node.storage.home import Home
from p2p.errors import StoreError
from p2p.kubo import KuboStore
from proxies import _serving, hosted_provider, rpc_provider
from support import TINY_TASK, anvil, devnet, give_coins, hardhat, web3_at, write_task

PAYEE = "0x" + "11" * 20
# From Besu's PkiQbftExtraDataCodecTest (Apache 2.0), without the certificate that it adds.
_START = f"a0{bytes(range(1, 33)).hex()}ea94{1:040x}94{2:040x}d794{1:040x}81ff"
QBFT_SEALED = f"f8f0{_START}83fedcbaf886b841{1:064x}{10:064x}00b841{10:064x}{1:064x}00"
QBFT_HASHED = f"f866{_START}80c0"


@pytest.fixture
def task(tmp_path):
    return write_task(tmp_path / "task", TINY_TASK, "rounds = 2")


def runs_and_is_archived(folder, task, url):
    devnet(folder / "run", "--task", task, "--peers", 3, "--rpc", url, "--workers", 1)
    federation = Federation.open(folder / "run")
    federation.claim(Key.load(folder / "run/keys/peer-0.json"))
    federation.archive(folder / "run.zip")
    report = audit_archive(folder / "run.zip", key=federation.key(), rpc=url)
    assert (report.result, report.checked["aggregates"]) == ("verified", 2)


def test_on_hardhat(tmp_path, task):
    with hardhat(tmp_path / "hardhat") as url:
        runs_and_is_archived(tmp_path, task, url)


def test_on_an_op_stack_chain_with_a_deposit_in_the_last_block(tmp_path, task):
    with anvil("--network", "optimism") as url:
        web3, send = web3_at(url), web3_at(url).provider.make_request
        deposit = [bytes(range(32)), b"\x22" * 20, b"\x11" * 20, 10**18, 5, 100_000, 0, b""]

        def with_a_deposit(call, answer):
            """Each of the federation's transactions shares its block with one."""
            if call["method"] == "eth_sendRawTransaction":
                deposit[0] = keccak(deposit[0])
                assert "error" not in send(call["method"], ["0x7e" + rlp.encode(deposit).hex()])
            if call["method"].startswith("eth_send"):
                send("evm_mine", [])
            return answer

        send("evm_setAutomine", [False])
        with rpc_provider(url, with_a_deposit) as provider:
            runs_and_is_archived(tmp_path, task, provider)
        assert {one["type"] for one in web3.eth.get_block("latest", True).transactions} == {2, 0x7E}


def test_behind_a_provider_that_lags_and_limits_the_rate(tmp_path, task):
    with anvil() as url, hosted_provider(url, lag=0.6, every=23) as provider:
        runs_and_is_archived(tmp_path, task, provider)


def test_a_qbft_header_is_hashed_without_its_seals_and_round():
    block = dict.fromkeys(HEADER[:16], "0x01") | {"nonce": "0x" + "00" * 8}
    values = (QBFT_HASHED if name == "extraData" else value[2:] for name, value in block.items())
    header = rlp.encode(list(map(bytes.fromhex, values)))
    assert header_of(block | {"extraData": QBFT_SEALED, "hash": keccak(header).hex()}) == header
    assert header_of(block | {"extraData": QBFT_SEALED, "hash": "00" * 32}) is None


def test_a_node_without_raw_transactions_and_with_free_gas(tmp_path, task):
    def like_besu(call, answer):
        if call["method"] == "eth_getRawTransactionByHash":
            return {**call, "error": {"code": -32601, "message": "Method not found"}}
        return answer | {"result": "0x0"} if call["method"] == "eth_gasPrice" else answer

    free = ("--base-fee", 0, "--gas-price", 0, "--disable-min-priority-fee", "--chain-id", 2027)
    with anvil(*free) as url, rpc_provider(url, like_besu) as provider:
        owner = Key.generate()
        federation = Federation.create(task, tmp_path / "owner", rpc=provider, key=owner)
        federation.admit(owner, Key.generate().card, tmp_path / "a", name="a", weight=1, fund="1")
        federation.archive(tmp_path / "run.zip")
    assert audit_archive(tmp_path / "run.zip").result == "verified"


def test_confirmations_do_not_wait_for_blocks_that_never_come(tmp_path, task, monkeypatch):
    async def scenario(url):
        async with Client(url) as client, asyncio.timeout(20):
            indexer = await Indexer.start(client, Home(tmp_path / "owner").locator())
            assert (indexer.confirmations, indexer.ledger.budget) == (2, 0)
            while not indexer.ledger.budget:
                await asyncio.sleep(0.1)
                await indexer.sync()

    monkeypatch.setattr("node.chain.indexer.QUIET_SECONDS", 1)
    with anvil("--chain-id", 2027) as url:
        give_coins(url, (owner := Key.generate()).address)
        Federation.create(task, tmp_path / "owner", rpc=url, key=owner)
        asyncio.run(scenario(url))


@pytest.mark.parametrize("wait", [1, 500])
def test_a_rate_limit_is_waited_out_as_asked_or_named(wait):
    times = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            times.append(time.monotonic())
            self.send_response(429 if len(times) == 1 else 200)
            self.send_header("Retry-After", str(wait))
            self.end_headers()
            self.wfile.write(b'{"jsonrpc": "2.0", "id": 0, "result": "0x5"}')

    async def chain_id(url):
        async with Client(url) as client:
            return client.chain_id

    with _serving(Handler) as url:
        if wait == 1:
            assert asyncio.run(chain_id(url)) == 5
            assert times[1] - times[0] >= 1
        else:
            with pytest.raises(ChainError, match="limits the rate"):
                asyncio.run(chain_id(url))


def test_an_unknown_error_is_not_taken_for_a_known_transaction():
    def refusing(call, answer):
        error = {
            "jsonrpc": "2.0",
            "id": call["id"],
            "error": {"code": 1, "message": "Unknown error"},
        }
        return error if call["method"] == "eth_sendRawTransaction" else answer

    async def send(url):
        async with Client(url) as client, asyncio.timeout(10):
            await Sender(client, Key.generate()).send({"to": PAYEE}, 21_000)

    refused = pytest.raises(RefusedError, match="Unknown error")
    with anvil() as url, rpc_provider(url, refusing) as provider, refused:
        asyncio.run(send(provider))


def test_kubo_behind_a_proxy_keeps_its_path_and_a_refusal_is_named():
    paths = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            paths.append(self.path.partition("?")[0])
            self.send_error(403)

    with _serving(Handler) as url:
        for path in ("/ipfs", "/ipfs/api/v0/"):
            with pytest.raises(StoreError, match="denies access"):
                KuboStore(url + path)
    assert paths == ["/ipfs/api/v0/version"] * 2


@pytest.mark.parametrize(
    ("units", "words"),
    [
        (679708239 * 10**12, "679.708"),
        (0, "0"),
        (3 * 10**24 + 10**18, "3,000,001"),
        (12, "0.000000000000000012"),
    ],
)
def test_amounts_are_in_tokens(units, words):
    assert in_tokens(units, 18) == f"{words} tokens"
