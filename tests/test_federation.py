"""Real federations: node processes, anvil and Kubo."""

import json
import shutil
import stat
import subprocess
import threading

import pytest
import requests
import torch
from playwright.sync_api import expect
from safetensors.torch import load_file

import fedledger
from browsing import audit_in, unlock, visiting
from consortium import NAMES, Consortium
from fedledger import Federation, FedledgerError, Key, NodeConfig
from proxies import https_proxy, self_signed
from support import (
    ENVIRONMENT,
    ROOT,
    TINY_TASK,
    anvil,
    cli,
    contracts,
    eventually,
    free_port,
    give_coins,
    serving,
    web3_at,
    write_task,
)


def test_four_hospitals_on_timed_blocks_with_a_proxy_a_kill_a_reorg_and_a_fifth_party(
    tmp_path, sites, kubo, browser
):
    tunnels, ports = [], [free_port() for _ in range(3)]
    certificate, tls_key = self_signed(tmp_path, "a.test")
    with (
        anvil("--block-time", 0.25) as url,
        https_proxy(tunnels) as proxy,
        Consortium(tmp_path, url) as hospitals,
    ):
        hospitals.found(lambda owner: give_coins(url, owner), "--rounds", 3, "--confirmations", 1)
        tls = ("--url", f"wss://a.test:{ports[0]}", "--tls-cert", certificate, "--tls-key", tls_key)
        own = {
            "a": ("--listen", f"127.0.0.1:{ports[0]}", *tls),
            "b": ("--listen", f"127.0.0.1:{ports[1]}"),
            "c": ("--port", ports[2]),
        }
        for name in NAMES:
            hospitals.options[name] = ("--ipfs", kubo.url, *own.get(name, ()))
            hospitals.environments[name] = ENVIRONMENT | {
                "HTTPS_PROXY": proxy,
                "SSL_CERT_FILE": str(certificate),
            }
        assert "FAIL" not in hospitals.run("d", *hospitals.node_command("d"), "--check")
        assert {peer["status"] for peer in hospitals.status()["peers"]} == {"admitted"}

        for name in NAMES:
            hospitals.start(name)
        eventually(lambda: '"phase": "score"' in hospitals.log("b"))
        hospitals.kill("b")
        assert requests.get(f"http://127.0.0.1:{ports[2]}/healthz").json()["status"] == "ok"
        assert "fedledger_neighbours" in requests.get(f"http://127.0.0.1:{ports[2]}/metrics").text
        with visiting(browser, f"http://127.0.0.1:{ports[2]}") as (page, show):
            show("members")
            expect(page.locator("#connection")).to_have_text("live, after 1 confirmation")
        hospitals.start("b")
        eventually(lambda: '"round": 2, "phase": "score"' in hospitals.log("a"))
        assert "error" not in web3_at(url).provider.make_request("anvil_reorg", [4, []])
        hospitals.finish(200)

        view = hospitals.status()
        assert (view["ending"], view["round"]) == ("rounds done", 3)
        assert "reorganised" in hospitals.log("a")
        assert set(tunnels) == {f"a.test:{ports[0]}"}
        hospitals.claim_and_leave()
        _, token = contracts(web3_at(url), view["address"], view["token"])
        for peer in view["peers"]:
            assert token.balanceOf(peer["address"]).call() == int(view["stake"]) + int(
                peer["rewards"]
            )
            assert int(peer["rewards"]) > 0
        kubo("repo", "gc")
        with serving(tmp_path / "owner") as server:
            assert server.get("/v1/curve").json()["source"] == "withheld"
            curve = server.get("/v1/curve", headers=server.token).json()
            assert (curve["source"], curve["metric"]) == ("federation", "accuracy")
            pooled = curve["rounds"][1]["federation"]
            assert (pooled["members"], pooled["metrics"]["auc"] > 0.9) == (4, True)
            with visiting(browser, server.url) as (page, show):
                show("")
                unlock(page, server.secret)
                expect(page.locator("main")).to_contain_text("on all members' hold-outs")
        report = hospitals.audit_as_fifth_party(kubo.url)
        assert (report["result"], report["checked"]["aggregates"]) == ("verified", 3)
        keyless = hospitals.run("fifth", "audit", "--invite", "a.invite", "--ipfs", kubo.url)
        assert "needs the key" in keyless
        hospitals.run("d", "export", "--dir", "d", "--archive", "all.zip")
        assert url.encode() not in (tmp_path / "all.zip").read_bytes()
        invite = ("--invite", "auditor.invite", "--key", "fifth.key")
        assert "3 aggregates" in hospitals.run("fifth", "audit", "--archive", "all.zip", *invite)
        with serving(tmp_path / "d") as server:
            assert server.get("/v1/curve").json()["source"] == "withheld"
            curve = server.get("/v1/curve", headers=server.token).json()
            assert (curve["source"], len(curve["rounds"])) == ("holdout", 3)
            assert curve["rounds"][-1]["accuracy"] > 0.8
            assert all(point["gas"] > 2 * 21_000 for point in curve["rounds"])
            overlay = server.get("/v1/overlay").json()
            assert (overlay["traffic"], len(overlay["nodes"])) == ("own", 4)
            with visiting(browser, server.url) as (page, show):
                show("models")
                unlock(page, server.secret)
                with page.expect_download() as download:
                    page.locator("#download").click()
                downloaded = download.value.path().read_bytes()
                expect(audit_in(page)).to_contain_text("3 models are, bit for bit")
        hospitals.run("d", "export", "--dir", "d", "--out", "model.safetensors")
        invited = ("--invite", "c.invite", "--key", "c.key", "--ipfs", kubo.url)
        hospitals.run("c", "export", *invited, "--out", "same.safetensors")
        exports = [load_file(tmp_path / f"{name}.safetensors") for name in ("model", "same")]
        torch.testing.assert_close(*exports, rtol=0, atol=0)
        assert downloaded == (tmp_path / "model.safetensors").read_bytes()

    assert json.loads((tmp_path / "d" / "benefit.json").read_text())["federated"]["metric"] > 0.8
    secrets = [
        (tmp_path / "a" / "federation.key").read_bytes().hex(),
        ENVIRONMENT["FEDLEDGER_PASSPHRASE"],
    ]
    assert not any(secret in hospitals.log("a") for secret in secrets)
    first_lines = hospitals.log("a").splitlines()[:5]
    assert "info" in {json.loads(line)["level"] for line in first_lines}
    for name in ("a.key", "a.invite", "a/federation.key", "owner/federation.key"):
        assert stat.S_IMODE((tmp_path / name).stat().st_mode) == 0o600


@pytest.fixture
def chain():
    with anvil() as url:
        yield url


def create(folder, url, task, **options):
    owner = Key.generate()
    give_coins(url, owner.address)
    return owner, Federation.create(task, folder / "owner", rpc=url, key=owner, **options)


DYING = """
import os, sys
rounds = iter(range(1, 99))

def build_optimizer(parameters):
    # The node's check before it joins trains twice, so this is round 2.
    if next(rounds) == 4 and "dead.key" in sys.argv:
        os._exit(1)
    return torch.optim.SGD(parameters, lr=0.05)
"""


def test_a_dead_member_delays_two_phases_and_a_late_joiner_catches_up(tmp_path, chain):
    task = write_task(
        tmp_path / "task", TINY_TASK + DYING, "rounds = 6\nsecure_aggregation = false"
    )
    owner, federation = create(tmp_path, chain, task)
    keys = {name: Key.generate() for name in ("a", "b", "dead", "c", "late")}
    provider, delayed = web3_at(chain).provider, set()

    def ends_when_deadlines_pass():
        """Time passes once all but the dead member have done their part."""
        view = federation.status()
        done = {"submit": "trained", "score": "scored"}.get(view.phase)
        live = (f"round {view.round}: {done}" in members.log(name) for name in "abc")
        if keys["dead"].address in view.waiting_for and all(live):
            delayed.add((view.round, view.phase))
            left = view.deadline - web3_at(chain).eth.get_block("latest").timestamp
            is_last = len(view.waiting_for) == 1
            if is_last or left > 200:
                provider.make_request("evm_increaseTime", [left + 5 if is_last else left - 170])
                provider.make_request("evm_mine", [])
        return view.ending

    with Consortium(tmp_path, chain) as members:
        for name, key in keys.items():
            members.enrol(federation, owner, name, key)
            members.options[name] = ("--listen", "127.0.0.1:0")
        for name in list(keys)[:4]:
            members.start(name)
        assert members.nodes.pop("dead").wait(120) == 1
        members.start("late")
        eventually(lambda: federation.peers()[-1].status == "active")
        assert eventually(ends_when_deadlines_pass) == "rounds done"
        members.finish(60)

    assert delayed == {(2, "submit"), (2, "score")}
    assert [peer.status for peer in federation.peers()][2:] == ["dormant", "active", "active"]
    assert [peer.slashed for peer in federation.peers()] == [0] * 5
    late = federation.rewards(keys["late"].address)
    assert (late.history[0].round, late.rewards > 0) == (3, True)


def test_real_nodes_sum_in_secret_though_one_is_killed_meanwhile(tmp_path, chain, kubo):
    task = write_task(tmp_path / "task", TINY_TASK, "rounds = 2")
    owner, federation = create(tmp_path, chain, task)
    with Consortium(tmp_path, chain) as members:
        for name in NAMES:
            members.enrol(federation, owner, name, Key.generate())
            members.options[name] = (
                "--ipfs",
                kubo.url,
                *["--listen", "127.0.0.1:0"] * (name < "c"),
            )
            members.start(name)
        eventually(lambda: '"phase": "score"' in members.log("d"))
        members.kill("d")
        members.start("d")
        members.finish(200)
    assert members.log("d").count("round 1: trained") == 1
    assert [(one.attempt, one.accepted) for one in federation.rounds()] == [(1, 4), (2, 4)]
    kubo("repo", "gc")
    report = Federation.open(tmp_path / "owner", ipfs=kubo.url).audit()
    assert (report.result, report.checked["aggregates"]) == ("verified", 2)


def test_the_python_api_runs_a_federation_in_a_token_of_ones_own(tmp_path, chain):
    task = write_task(tmp_path / "task", TINY_TASK, "rounds = 1\nmin_members = 2")
    owner, first = create(tmp_path / "first", chain, task)
    token = first.status().token
    federation = Federation.create(
        task, tmp_path / "owner", rpc=chain, key=owner, token=token.lower()
    )
    keys, benefits = [Key.generate(), Key.generate()], []

    def member(number):
        invite = tmp_path / f"{number}.invite"
        config = NodeConfig(
            invite=invite,
            task=task,
            dir=tmp_path / str(number),
            listen="127.0.0.1:0",
            holdout=task,
            stay=0,
        )
        benefits.append(fedledger.run_node(config, keys[number]))

    for number, key in enumerate(keys):
        federation.admit(
            owner,
            key.card,
            tmp_path / f"{number}.invite",
            name="[red]x",
            weight=1 + 2 * number,
            fund="1",
        )
    threads = [threading.Thread(target=member, args=(number,), daemon=True) for number in (0, 1)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(90)
    assert [benefit.holdout_samples for benefit in benefits] == [600, 600]
    assert federation.status().token == token
    assert [federation.claim(key) for key in keys] == [peer.rewards for peer in federation.peers()]
    assert [peer.rewards - peer.fees for peer in federation.peers()] == [
        2425 * 10**17,
        7275 * 10**17,
    ]
    assert "[red]x" in cli("status", "--dir", tmp_path / "owner").stdout


def test_a_founder_stopped_before_round_1_risks_nothing(tmp_path, chain):
    owner, federation = create(tmp_path, chain, write_task(tmp_path / "task", TINY_TASK))
    with Consortium(tmp_path, chain) as members:
        members.enrol(federation, owner, "a", key := Key.generate())
        members.start("a")
        eventually(lambda: federation.peers()[0].status == "active")
        members.nodes["a"].terminate()
        members.finish(30)
    assert federation.leave(key) == federation.status().stake


def test_a_fee_on_transfer_token_is_refused(tmp_path, chain):
    (forge,) = ROOT.glob("contracts/node_modules/@foundry-rs/forge-*/bin/forge")
    inspect = [forge, "inspect", "FeeToken", "bytecode"]
    code = subprocess.run(
        inspect, cwd=ROOT / "contracts", capture_output=True, text=True, check=True
    ).stdout
    web3, owner = web3_at(chain), Key.generate()
    rich = {"from": web3.eth.accounts[0]}
    deployed = web3.eth.wait_for_transaction_receipt(
        web3.eth.send_transaction(rich | {"data": code.strip()})
    )
    contracts(web3, None, deployed.contractAddress)[1].transfer(owner.address, 10**24).transact(
        rich
    )
    give_coins(chain, owner.address)
    task = write_task(tmp_path / "task", TINY_TASK)
    with pytest.raises(FedledgerError, match="fee-on-transfer"):
        Federation.create(
            task, tmp_path / "owner", rpc=chain, key=owner, token=deployed.contractAddress
        )
    assert not (tmp_path / "owner").exists()


def test_each_fault_is_named_before_anything_is_staked(tmp_path, chain, sites):
    fedledger.init_task(tmp_path / "task", sites[0], "diagnosis")
    with (tmp_path / "task" / "task.py").open("a") as code:
        code.write("import time\ndef train(*_): time.sleep(0.8)")
    owner, federation = create(tmp_path, chain, tmp_path / "task", settings={"submit_seconds": 1})
    key, invite = Key.generate(), tmp_path / "a.invite"
    federation.admit(owner, key.card, invite, name="a", weight=1)
    assert (tmp_path / "owner" / "federation.key").read_bytes() not in invite.read_bytes()

    def config(**changes):
        return NodeConfig(
            **{"invite": invite, "task": tmp_path / "task", "data": sites[0], "dir": tmp_path / "a"}
            | changes
        )

    failed = {
        check.name: check.detail
        for check in fedledger.check_node(config(), key)
        if not check.passed
    }
    assert failed.keys() == {"gas", "stake", "training"}
    assert "admit --fund" in failed["gas"]
    assert "of 1 s allowed" in failed["training"]

    other = shutil.copytree(tmp_path / "task", tmp_path / "other")
    (other / "task.py").write_text("raise SystemExit('this must never run')")
    renamed, unseen, altered = (
        tmp_path / "renamed.csv",
        tmp_path / "unseen.csv",
        tmp_path / "altered.invite",
    )
    renamed.write_text(sites[0].read_text().replace("mean radius", "mean radios"))
    unseen.write_text(sites[0].read_text().replace("benign", "unclear", 1))
    altered.write_text(invite.read_text().replace('"confirmations": 0', '"confirmations": 9'))
    for message, changes in {
        "'task.py' differs": {"task": other},
        "no column 'mean radius'; is it 'mean radios'": {"data": renamed},
        r"line \d+, column 'diagnosis': 'unclear' is not among": {"data": unseen},
        "invite was altered": {"invite": altered},
        "no answer from": {"rpc": f"http://127.0.0.1:{free_port()}"},
        "give the address to dial": {"listen": "0.0.0.0:0"},
        "too little of chain 31337's coin": {},
    }.items():
        with pytest.raises(FedledgerError, match=message):
            fedledger.run_node(config(**changes), key)
    with pytest.raises(FedledgerError, match="the invite is for"):
        fedledger.run_node(config(), Key.generate())
    with pytest.raises(FedledgerError, match="not a whole member card"):
        federation.admit(owner, key.card[:-2], invite, name="a", weight=1)
    with pytest.raises(FedledgerError, match="not the federation's owner"):
        federation.admit(key, Key.generate().card, tmp_path / "b.invite", name="b", weight=1)
    assert [(peer.status, peer.stake) for peer in federation.peers()] == [("admitted", 0)]


def test_a_key_is_a_standard_keystore_and_is_never_overwritten(tmp_path):
    path = tmp_path / "my.key"
    card = cli("key", path).stdout
    assert cli("key", path).stdout == card
    secret = web3_at("").eth.account.decrypt(path.read_text(), ENVIRONMENT["FEDLEDGER_PASSPHRASE"])
    assert card.startswith(web3_at("").eth.account.from_key(secret).address)
    with pytest.raises(FedledgerError, match="wrong passphrase"):
        Key.load(path, "another")
    with pytest.raises(FedledgerError, match="already exists"):
        Key.generate().save(path, "x")
