"""Joining by stake alone, and buying a model."""

import asyncio
import json
import subprocess
import sys

import pytest

from consortium import Consortium
from fedledger import Federation, FedledgerError, Key, init_task
from node.chain.client import Client
from node.chain.indexer import Indexer
from node.chain.sender import Sender
from node.lifecycle import accounts, purchase
from node.secure.sealed_key import opened_by, sealed_to
from node.secure.sharing import public_key
from node.storage.home import Home
from p2p.errors import MalformedError
from p2p.manifest import Manifest, PartKey, seal
from support import (
    PASSPHRASE,
    ROOT,
    TINY_TASK,
    anvil,
    devnet,
    eventually,
    give_coins,
    web3_at,
    write_task,
)

LISTEN = ("--listen", "127.0.0.1:0")


def on_chain(folder, act):
    async def run():
        locator = Home(folder).locator()
        async with Client(locator.rpc) as client:
            return await act(await Indexer.start(client, locator))

    return asyncio.run(run())


def outsider(folder, owner, name):
    """With gas, and as many tokens as a stake."""
    key = Key.generate()
    key.save(folder / f"{name}.key", PASSPHRASE)
    on_chain(
        folder / "owner", lambda i: accounts.fund(i, Sender(i.client, owner), key.address, "1")
    )
    return key


def test_a_sold_key_opens_one_part_of_one_blob_for_its_buyer_alone():
    key, parts = bytes(range(64)), {"model": [b"weights"], "memory": [b"sketches"]}
    blobs = [seal(key, {"round": number}, parts) for number in (1, 2)]
    sealed = sealed_to(public_key(b"b" * 32), PartKey.of(key, {"round": 1}, "model"))

    def read(blob, part, secret):
        manifest = Manifest.decode(blob.blocks[blob.root])
        shard = blob.blocks[manifest.parts[part][0]]
        return manifest.unseal(opened_by(secret * 32, sealed), part, 0, shard)

    assert read(blobs[0], "model", b"b") == b"weights"
    for wrong in ((blobs[0], "memory", b"b"), (blobs[1], "model", b"b"), (blobs[0], "model", b"c")):
        with pytest.raises(MalformedError):
            read(*wrong)


def test_an_open_devnet_has_equal_weights(tmp_path):
    task = write_task(tmp_path / "task", TINY_TASK, "open_membership = true")
    options = ("--task", task, "--peers", 4, "--rounds", 1, "--partition", "dirichlet:1")
    report = devnet(tmp_path / "run", *options)
    assert [(peer["weight"], peer["updates"]) for peer in report["peers"]] == [(1, 1)] * 4


def test_strangers_join_an_open_federation_of_trees_also_after_it_has_begun(tmp_path):
    owner, script = Key.generate(), ROOT / "examples/hospitals/make_sites.py"
    subprocess.run([sys.executable, script, tmp_path / "sites"], check=True)
    init_task(task := tmp_path / "task", tmp_path / "sites/a.csv", "diagnosis", trees=True)
    settings = {"rounds": 500, "trees": 1, "min_members": 3, "open_membership": True}
    with anvil() as url, Consortium(tmp_path, url) as members:
        give_coins(url, owner.address)
        federation = Federation.create(
            task, tmp_path / "owner", rpc=url, key=owner, settings=settings
        )
        assert "anyone can join" in members.run("owner", "publish", "--dir", "owner")
        keys = {name: outsider(tmp_path, owner, name) for name in "abcd"}
        for name in keys:
            members.options[name] = (*LISTEN, "--invite", "public.invite", "--name", name)
        members.run("d", *members.node_command("d"), "--check")
        assert not federation.peers()
        for name in "abc":
            members.start(name)
        eventually(lambda: federation.status().settled, 150)
        members.start("d")
        eventually(lambda: [one for one in federation.peers() if one.name == "d" and one.rewards])
        ending = federation.propose(keys["a"], "end")
        for name in "bc":
            federation.vote(keys[name], ending.number)
        members.finish(150)
        assert json.loads((tmp_path / "d/benefit.json").read_text())["federated"]["metric"] > 0.7
        assert federation.leave(keys["d"]) == federation.status().stake


def test_a_buyer_gets_the_model_or_its_money_back(tmp_path):
    settings = "rounds = 1\nmin_members = 3\nmodel_price = 900"
    task, owner = write_task(tmp_path / "task", TINY_TASK, settings), Key.generate()
    keys = {name: Key.generate() for name in "abc"}
    with anvil() as url, Consortium(tmp_path, url) as members:
        give_coins(url, owner.address)
        federation = Federation.create(task, tmp_path / "owner", rpc=url, key=owner)
        federation.publish(offer := tmp_path / "offer")
        buyer = outsider(tmp_path, owner, "buyer")
        shop, out = Federation.from_invite(offer, buyer), tmp_path / "bought.safetensors"
        assert shop.key() is None
        with pytest.raises(FedledgerError, match="no trained model"):
            shop.buy(buyer, out)
        for name, key in keys.items():
            members.enrol(federation, owner, name, key)
            members.options[name] = (*LISTEN, "--stay", 300)
            members.start(name)
        eventually(lambda: all("selling the model" in members.log(name) for name in keys), 150)

        earned = [one.rewards for one in federation.peers()]
        for _ in range(2):
            members.run("buyer", "buy", "--invite", offer, "--key", "buyer.key", "--out", out)
        federation.export(own := tmp_path / "own.safetensors")
        assert out.read_bytes() == own.read_bytes()
        shares = [one.proceeds for one in federation.peers()]
        assert shares == pytest.approx([900e18 * one / sum(earned) for one in earned])
        assert federation.claim(keys["a"]) == earned[0] + shares[0]

        for name in keys:
            members.kill(name)
        sale = on_chain(tmp_path / "owner", lambda indexer: purchase.pay(indexer, buyer, True))
        assert (sale.number, federation.audit().result) == (1, "verified")
        web3_at(url).provider.make_request("evm_increaseTime", [3700])
        web3_at(url).provider.make_request("evm_mine", [])
        with pytest.raises(FedledgerError, match="the price has been returned"):
            shop.buy(buyer, out)
        held = on_chain(tmp_path / "owner", lambda i: i.token.read("balanceOf", buyer.address))
        assert held == 2100 * 10**18
