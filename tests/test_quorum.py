"""Rounds that close without their stragglers."""

import json

import pytest

from consortium import Consortium
from fedledger import Federation, Key
from incentives.quorum import discounted
from support import OPEN, TINY_TASK, anvil, devnet, eventually, give_coins, write_task

GATED = """
import pathlib, sys, threading, time

def build_optimizer(parameters, round):
    name = sys.argv[sys.argv.index("--dir") + 1]
    if threading.current_thread() is not threading.main_thread():  # Not the check at the start.
        with open(f"trained-{name}", "a") as file:
            print(round, file=file)
        while not pathlib.Path(f"go-{name}-{round}").exists():
            time.sleep(0.05)
    return torch.optim.SGD(parameters, lr=0.05)
"""


def test_the_discount_is_fedbuffs():
    assert [discounted(6000, staleness) for staleness in (0, 3, 8, 35)] == [6000, 3000, 2000, 1000]
    assert discounted(1, 99) == 1


@pytest.mark.parametrize("updates", [(), OPEN], ids=["secure", "open"])
def test_stragglers_enter_later_rounds_discounted_and_are_paid(tmp_path, updates):
    task = write_task(tmp_path / "task", TINY_TASK, "quorum = 0.5")
    options = ("--task", task, "--peers", 6, "--speeds", 4, "--rounds", 5, *updates)
    report = devnet(tmp_path / "run", *options)
    assert [one["updates"] for one in report["rounds"]] == [3] * 5
    assert sum(one["simulated_seconds"] for one in report["rounds"]) < 5 * 4 * 0.72 / 2
    federation = Federation.open(tmp_path / "run")
    slowest = min(federation.peers(), key=lambda one: one.updates)
    assert slowest.rewards > slowest.fees
    assert {one.status for one in federation.peers()} == {"active"}
    assert federation.explanations(slowest.address)[0].cause == "straggler"
    ledger = federation._own_ledger()
    member = ledger.by_address[slowest.address]
    number = member.history[0][0]
    assert ledger.settled[number - 1].weights[member.id] == int(member.weight * 5000 / number**0.5)
    assert federation.audit(task=task).result == "verified"


def test_an_honest_straggler_is_not_taken_for_a_replay(tmp_path):
    report = devnet(tmp_path / "run", "--rounds", 4, "--speeds", 5, "--set", "quorum=0.5")
    assert [one["accepted"] for one in report["rounds"]] == [4] * 4


def test_a_real_node_validates_while_it_trains_and_hands_in_its_old_update(tmp_path):
    settings = "rounds = 3\nmin_members = 4\nquorum = 0.75"
    task, owner = write_task(tmp_path / "task", TINY_TASK + GATED, settings), Key.generate()
    with anvil() as url, Consortium(tmp_path, url) as members:
        give_coins(url, owner.address)
        federation = Federation.create(task, tmp_path / "owner", rpc=url, key=owner)
        for name in "abcd":
            members.enrol(federation, owner, name, Key.generate())
            members.options[name] = ("--listen", "127.0.0.1:0")
            members.start(name)
        eventually((tmp_path / "trained-d").exists, 150)
        for gates in (["a-1", "b-1", "c-1"], ["a-2", "b-2", "c-2"], ["a-3", "b-3", "d-1"]):
            settled = federation.status().settled
            for gate in gates:
                (tmp_path / f"go-{gate}").touch()
            eventually(lambda: federation.status().settled > settled)  # noqa: B023
        assert (tmp_path / "trained-d").read_text().split() == ["1"]
        causes = [one.cause for one in federation.explanations(federation.peers()[3].address)]
        assert [cause == "straggler" for cause in causes] == [True, True, False]
        assert json.loads(members.run("d", "audit", "--dir", "d", "--json"))["result"] == "verified"
