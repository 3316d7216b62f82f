"""Federations across network namespaces. Needs root, iproute2 and nftables; run by `make soak`.

Every address here belongs to a namespace that the test makes, and none of them has a way out.
"""

import json
import os
import random
import shutil
import subprocess
import time
from contextlib import ExitStack

import pytest

from consortium import NAMES, Consortium
from support import Kubo, anvil_program, eventually, lacking, running

PARTIES = ["owner", *NAMES, "fifth"]
ADDRESS = {party: f"10.77.0.{number}" for number, party in enumerate(PARTIES, 1)}
RPC = f"http://{ADDRESS['owner']}:8545"
pytestmark = pytest.mark.timeout(1800)


def namespace(party):
    return f"fedledger-{os.getpid()}-{party}"


def on(party):
    return ("ip", "netns", "exec", namespace(party))


def shell(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout


def firewall(party, table, rules):
    chain = f"chain inbound {{ type filter hook input priority 0; {rules}; }}"
    shell(*on(party), "nft", "-f", "-", input=f"table inet {table} {{\n{chain}\n}}")


def lift(party, table):
    shell(*on(party), "nft", "delete", "table", "inet", table)


def rpc(method, *params):
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
    retry = ("--retry", "20", "--retry-connrefused", "--retry-delay", "1", "--noproxy", "*")
    curl = ("curl", "-s", *retry, "-H", "Content-Type: application/json", "-d", body, RPC)
    return json.loads(shell(*on("owner"), *curl))["result"]


@pytest.fixture
def hospitals(tmp_path, sites):
    """Each party on its own host with its own Kubo; c and d accept no connection at all."""
    if os.geteuid() or not all(map(shutil.which, ("ip", "nft", "curl"))):
        lacking("root with iproute2, nftables and curl")
    with ExitStack() as stack:
        for party in ("switch", *PARTIES):
            shell("ip", "netns", "add", namespace(party))
            stack.callback(shell, "ip", "netns", "delete", namespace(party))
        shell(*on("switch"), "ip", "link", "add", "lan", "up", "type", "bridge")
        for party in PARTIES:
            cable = ("type", "veth", "peer", "name", "eth0", "netns", namespace(party))
            shell(*on("switch"), "ip", "link", "add", f"to-{party}", "master", "lan", "up", *cable)
            shell(*on(party), "ip", "address", "add", f"{ADDRESS[party]}/24", "dev", "eth0")
            for device in ("lo", "eth0"):
                shell(*on(party), "ip", "link", "set", device, "up")
        for name in "cd":
            firewall(name, "closed", "iifname eth0 tcp flags & (syn | ack) == syn drop")
        chain = ("--host", ADDRESS["owner"], "--block-time", 1, "--silent")
        stack.enter_context(running(*on("owner"), anvil_program(), *chain))
        consortium = Consortium(tmp_path, RPC, on)
        consortium.kubos = {}
        for party in (*NAMES, "fifth"):
            kubo = Kubo(tmp_path / f"kubo-{party}", on(party))
            kubo("config", "--json", "Addresses.Swarm", f'["/ip4/{ADDRESS[party]}/tcp/4001"]')
            consortium.kubos[party] = stack.enter_context(kubo.daemon(offline=False))
            listen = ("--listen", f"{ADDRESS[party]}:7000") if party in "ab" else ()
            consortium.options[party] = ("--ipfs", kubo.url, *listen)
        yield stack.enter_context(consortium)


def begin(hospitals, *options):
    hospitals.found(lambda owner: rpc("anvil_setBalance", owner, hex(10**20)), *options)
    for name in NAMES:
        hospitals.start(name)


def conclude(hospitals, rounds):
    hospitals.finish(900)
    view = hospitals.status()
    assert (view["ending"], view["round"]) == ("rounds done", rounds)
    assert [peer["stake"] for peer in view["peers"]] == [view["stake"]] * 4
    hospitals.claim_and_leave()
    assert {(p["status"], p["claimable"]) for p in hospitals.status()["peers"]} == {("left", "0")}
    fifth = hospitals.kubos["fifth"]
    door = f"/ip4/{ADDRESS['fifth']}/tcp/4001/p2p/{json.loads(fifth('id'))['ID']}"
    for name in NAMES:
        hospitals.kubos[name]("repo", "gc")
        hospitals.kubos[name]("swarm", "connect", door)
        shutil.rmtree(hospitals.folder / name)
    report = hospitals.audit_as_fifth_party(fifth.url)
    assert (report["result"], report["checked"]["aggregates"]) == ("verified", rounds)
    print(report["checked"], [(p["name"], p["rewards"]) for p in view["peers"]])


def test_ten_rounds_with_two_firewalled_members_and_the_owner_away(hospitals):
    begin(hospitals)
    conclude(hospitals, 10)


def test_fifty_kills_an_rpc_outage_and_a_partition(hospitals):
    rng, rounds = random.Random(0), 22
    begin(
        hospitals,
        "--rounds",
        rounds,
        *(f"--set={p}_seconds=120" for p in ("submit", "score", "reveal", "attest")),
    )
    seen = dict.fromkeys(NAMES, 0)

    def working():
        """Up to two are down at once, and rounds still move, so that kills hit every phase."""
        up = [name for name in NAMES if "phase opened" in hospitals.log(name)[seen[name] :]]
        return len(up) >= 3 and up

    for kills in range(50):
        victim = rng.choice(eventually(working))
        time.sleep(rng.uniform(0, 4))
        assert hospitals.nodes[victim].poll() is None, hospitals.log(victim)
        hospitals.kill(victim)
        seen[victim] = len(hospitals.log(victim))
        hospitals.start(victim)
        if kills == 15:
            firewall("owner", "outage", "iifname eth0 tcp dport 8545 reject with tcp reset")
            time.sleep(20)
            lift("owner", "outage")
        if kills == 30:
            for name, others in zip(NAMES, ("bd", "ac", "bd", "ac"), strict=True):
                firewall(
                    name, "split", f"ip saddr {{ {', '.join(ADDRESS[o] for o in others)} }} drop"
                )
            time.sleep(60)
            for name in NAMES:
                lift(name, "split")
    conclude(hospitals, rounds)
