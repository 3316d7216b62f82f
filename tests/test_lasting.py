"""A federation over time: amendments, stops, successors, and evidence without IPFS."""

import asyncio
import json
import signal
import time

import pytest
import torch
from safetensors.torch import load_file

from consortium import Consortium
from fedledger import Federation, FedledgerError, Key, run_devnet
from node.chain.proposals import Amendment, Change, Proposal
from node.config.amending import amended, changed
from node.config.settings import Settings
from node.secure.sharing import public_key
from node.storage.blob_store import BlobStore
from node.storage.home import Home
from node.storage.keyring import KeyMissingError, Keyring, new_rotation
from p2p.errors import MalformedError
from support import (
    FEDLEDGER,
    PASSPHRASE,
    TINY_TASK,
    anvil,
    cli,
    eventually,
    give_coins,
    running,
    serving,
    web3_at,
    write_task,
)

GATED = """
import pathlib, sys, time

def build_optimizer(parameters, round):
    while not pathlib.Path(f"go-{round}").exists():
        time.sleep(0.05)
    return torch.optim.SGD(parameters, lr=0.05)
"""
COUNTING = """
def update_buffers(model, batches):
    with open("batch-sizes", "a") as file:
        print(batches.batch_size, file=file)
"""


def test_a_consortium_without_ipfs_lives_through_every_amendment(tmp_path):
    """Five members and three validators, so that nobody sees all evidence by itself."""
    settings = "rounds = 3\ncommittee = 3\nmin_members = 4\nfetch_seconds = 5"
    task = write_task(tmp_path / "task", TINY_TASK + GATED + COUNTING, settings)
    keys = {name: Key.generate() for name in ("owner", "a", "b", "c", "d", "e", "new")}
    owner = keys["owner"]
    owner.save(tmp_path / "owner.key", PASSPHRASE)
    with anvil() as url, Consortium(tmp_path, url) as members:
        give_coins(url, owner.address)
        federation = Federation.create(task, tmp_path / "owner", rpc=url, key=owner)

        def decide(proposal, voters):
            return [federation.vote(keys[name], proposal.number) for name in voters][-1].status

        def has_passed(number):
            """Deadlines pass for members who are down, once the others have had their time."""
            time.sleep(0.3)
            view, web3 = federation.status(), web3_at(url)
            if any(keys[name].address in view.waiting_for for name in keys.keys() - members.nodes):
                left = view.deadline - web3.eth.get_block("latest").timestamp
                if len(view.waiting_for) == 1 or left > 200:
                    time.sleep(2 * (len(view.waiting_for) > 1))
                    seconds = left + 5 if len(view.waiting_for) == 1 else left - 170
                    web3.provider.make_request("evm_increaseTime", [seconds])
                    web3.provider.make_request("evm_mine", [])
                    time.sleep(0.5)
            return view.round > number

        def play():
            (tmp_path / f"go-{(number := federation.status().round)}").touch()
            eventually(lambda: has_passed(number))
            return number

        (tmp_path / "go-1").touch()
        for name in "abcd":
            members.enrol(federation, owner, name, keys[name])
            members.options[name] = ("--stay", 120, *["--listen", "127.0.0.1:0"] * (name < "c"))
            members.start(name)
        eventually(lambda: '"round": 2' in members.log("a"), 150)

        members.enrol(federation, owner, "e", keys["e"])
        assert len(federation.peers()) == 4
        members.start("e")
        assert decide(federation.proposals()[-1], "abc") == "passed"
        assert decide(federation.propose(keys["a"], "weight", "B", 3), "bc") == "passed"
        as_owner = ("--dir", "owner", "--key", "owner.key")
        assert "vote 2" in members.run("owner", "propose", "settings", "batch_size=16", *as_owner)
        assert decide(federation.proposals()[2], "ab") == "open"
        assert "has passed" in members.run("c", "vote", 2, "--dir", "c", "--key", "c.key")
        assert decide(federation.propose(owner, "rounds", 9), "abc") == "passed"
        play()
        eventually(lambda: federation.peers()[4].status == "active")
        assert (federation.status().rounds, federation.peers()[1].weight) == (12, 3)

        assert decide(federation.propose(keys["a"], "remove", "d"), "bc") == "passed"
        play()
        assert (tmp_path / "batch-sizes").read_text().split()[-1] == "16"
        assert members.nodes.pop("d").wait(60) == 0
        assert "3,000 tokens" in members.run("d", "leave", "--dir", "d", "--key", "d.key")

        members.kill("c")  # It has lost its key.
        del members.nodes["c"]
        earned = federation.peers()[2].rewards
        while federation.peers()[2].status != "dormant":
            play()
        replacement = federation.propose(keys["a"], "replace-key", "c", keys["new"].card)
        assert decide(replacement, "b") == "passed"
        play()
        peer = federation.peers()[2]
        assert (peer.address, peer.rewards, peer.stake) == (keys["new"].address, earned, 3 * 10**21)
        keys["new"].save(tmp_path / "new.key", PASSPHRASE)
        federation.admit(
            owner, keys["new"].card, tmp_path / "new.invite", name="c", weight=1, fund="1"
        )
        (tmp_path / "sites/new.csv").touch()
        members.start("new")
        eventually(lambda: "phase opened" in members.log("new"))
        eventually(lambda: federation.peers()[2].status == "active")
        play()
        members.nodes["e"].send_signal(signal.SIGHUP)  # While it trains, so it submits nothing.
        assert members.nodes.pop("e").wait(30) == 0
        last = play()
        assert federation.peers()[2].rewards > earned
        assert keys["e"].address not in [one.author for one in federation.round(last).updates]

        assert decide(federation.propose(owner, "end"), ["a", "b", "new"]) == "enacted"
        (tmp_path / f"go-{last + 1}").touch()
        assert federation.status().ending == "voted"
        members.run("owner", "export", "--dir", "owner", "--out", "model", "--archive", "all.zip")
        assert members.nodes["a"].poll() is None  # Member e was away, and lacks the model.
        members.start("e")
        members.finish(100)
        assert (tmp_path / "e/benefit.json").exists()
        assert federation.claim(owner) == pytest.approx((12 - last) * 10**21, rel=0.02)
        assert {peer.slashed for peer in federation.peers()} == {0}

        key = ("--federation-key", "owner/federation.key", "--model", "model", "--json")
        report = json.loads(members.run("owner", "audit", "--archive", "all.zip", *key))
        assert (report["checked"]["aggregates"], report["model"]["round"]) == (last, last)
        assert [one["change"] for one in report["amendments"]] == [
            *("admit", "weight", "settings", "rounds", "remove", "replace-key", "end")
        ]
        assert Federation.open(tmp_path / "a").audit().result == "verified"
        assert Federation.open(tmp_path / "e").pull(tmp_path / "a") == 0
        assert Federation.open(tmp_path / "e").audit().result == "verified"
        with serving(tmp_path / "owner") as server:
            assert server.get("/v1/proposals").json() == report["amendments"]

        ledger, store = federation._read(lambda one: one), Home(tmp_path / "owner").blocks
        removed = BlobStore(store.get(ledger.charter), Home(tmp_path / "d").key(), store)
        asyncio.run(removed.read_model(ledger.models[3]))
        with pytest.raises(KeyMissingError):
            asyncio.run(removed.read_model(ledger.models[4]))
        removed.keyring.key = lambda _: removed.keyring.first
        with pytest.raises(MalformedError, match="does not open"):
            asyncio.run(removed.read_model(ledger.models[4]))

        heir = Federation.create(
            task,
            tmp_path / "heir",
            rpc=url,
            key=owner,
            start_from=tmp_path / "all.zip",
            federation_key=tmp_path / "owner/federation.key",
        )
        (earlier,) = heir.audit(tmp_path / "model").predecessors
        assert (earlier.federation, earlier.round) == (federation.address, last)
        assert heir.provenance(heir.status().model).predecessor.model == earlier.model


def test_two_removals_that_were_proposed_together_shut_both_members_out():
    private = {name: name.encode() * 32 for name in "abc"}

    def removal(name):
        data = new_rotation(public_key(key) for other, key in private.items() if other != name)
        return Proposal(0, "", Amendment(Change.REMOVE), None, 0, data, is_applied=True)

    proposals, keyrings = [removal("a"), removal("b")], {name: Keyring(bytes(64)) for name in "abc"}
    for name, keyring in keyrings.items():
        keyring.open(proposals, private[name])
    rotations = [one.rotation for one in proposals]
    assert Keyring(bytes(keyrings["c"])).key(rotations) == keyrings["c"].key(rotations) != bytes(64)
    for name in "ab":
        with pytest.raises(KeyMissingError):
            keyrings[name].key(rotations)


def test_a_vote_changes_only_training_and_never_the_privacy_account():
    private = Settings(epsilon=1, label_prior=False)
    for settings, changes in ((Settings(), {"clip": False}), (private, {"epochs": 2})):
        with pytest.raises(FedledgerError, match="a vote can change"):
            changed(settings, changes)
    enacted = [b'{"learning_rate": 0.5}', b'{"learning_rate": -1}', b"\xff", b"[" * 900]
    assert amended(Settings(), enacted, 20) == Settings(learning_rate=0.5, rounds=20)
    assert amended(private, enacted, 20).rounds == private.rounds


def test_a_devnet_is_interrupted_resumed_extended_and_succeeded(tmp_path):
    task, run = write_task(tmp_path / "task", TINY_TASK + GATED), tmp_path / "run"
    options = ("--task", task, "--peers", 3, "--rounds", 2)
    (tmp_path / "go-1").touch()
    log = tmp_path / "log"
    with running(FEDLEDGER, "devnet", "--dir", run, *options, cwd=tmp_path, log=log) as process:
        eventually(lambda: "round 1/2" in log.read_text() and "accepted" in log.read_text())
        assert "is running" in cli("devnet", "--resume", "--dir", run, status=1).stderr
        eventually(lambda: "build_optimizer() at" in log.read_text())
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130
    for number in (2, 3):
        (tmp_path / f"go-{number}").touch()
    assert "drop --peers" in cli("devnet", "--resume", "--dir", run, "--peers", 4, status=2).stderr
    for more, rounds in (((), 2), (("--rounds", 3), 3)):
        report = json.loads(
            cli("devnet", "--resume", "--dir", run, "--json", *more, cwd=tmp_path).stdout
        )
        assert [one["accepted"] for one in report["rounds"]] == [3] * rounds
    assert Federation.open(run).audit().checked["aggregates"] == 3

    plain = write_task(tmp_path / "plain", TINY_TASK)
    run_devnet(plain, peers=3, rounds=1, seed=5, dir=tmp_path / "heir", start_from=run)
    Federation.open(run).export(tmp_path / "last")
    origin = Federation.open(tmp_path / "heir").export(tmp_path / "first", round=0)
    torch.testing.assert_close(load_file(tmp_path / "first"), load_file(tmp_path / "last"))
    assert origin.predecessor.model == report["model"]
    refusal = cli("devnet", "--from", run, "--dir", tmp_path / "other", status=1)
    assert "needs the same model" in refusal.stderr


def test_a_store_that_cannot_be_written_ends_a_devnet_with_the_cause(tmp_path):
    blocked = f"""
import itertools, pathlib
def update_buffers(model, batches):
    if (blocks := pathlib.Path({str(tmp_path / "run/blocks")!r})).is_dir():
        for name in map("".join, itertools.product("abcdefghijklmnopqrstuvwxyz234567", repeat=2)):
            (blocks / name).exists() or (blocks / name).touch()
"""
    options = ("--task", write_task(tmp_path / "task", TINY_TASK + blocked), "--peers", 3)
    result = cli("devnet", "--dir", tmp_path / "run", *options, status=1, timeout=90)
    assert "cannot store a block" in result.stderr
