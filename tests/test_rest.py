"""REST and the token, held against direct contract calls through web3."""

import json
import re
from contextlib import contextmanager

import requests

from fedledger import Federation, Key
from support import FEDLEDGER, cli, contracts, eventually, free_port, is_listening, running, web3_at


@contextmanager
def serving(run):
    port, log = free_port(), run.with_name("serve.log")
    with running(FEDLEDGER, "serve", "--dir", run, "--port", port, log=log):
        chain = eventually(lambda: re.search(r"Chain: (\S+)", log.read_text()))[1]
        yield (lambda path, **more: requests.get(f"http://127.0.0.1:{port}{path}", **more)), chain


def test_reputation_and_rewards_are_the_contracts_and_tokens_are_conserved(run_copy):
    with serving(run_copy) as (get, chain):
        view, peers = get("/v1/federation").json(), get("/v1/peers").json()
        federation, token = contracts(web3_at(chain), view["address"], view["token"])
        for peer in peers:
            (_, reputation, _, _, rewards, debt), _ = federation.memberOf(peer["address"]).call()
            standing = get(f"/v1/peers/{peer['address'].lower()}/reputation").json()
            pay = get(f"/v1/peers/{peer['address']}/rewards").json()
            assert standing["points"] == reputation
            assert standing["reputation"] == peer["reputation"] == reputation / 10_000
            assert (pay["rewards"], pay["debt"], peer["rewards"]) == (
                str(rewards),
                str(debt),
                str(rewards),
            )
            assert sum(int(point["reward"]) for point in pay["history"]) == rewards > 0

        paid_in = 10 * int(view["round_reward"]) + len(peers) * int(view["stake"])
        assert token.balanceOf(view["address"]).call() == paid_in
        first = peers[0]
        cli("claim", "--dir", run_copy, "--key", run_copy / "keys" / "peer-0.json")
        assert token.balanceOf(first["address"]).call() == int(first["rewards"])
        assert token.balanceOf(view["address"]).call() == paid_in - int(first["rewards"])
        eventually(lambda: get(f"/v1/peers/{first['address']}").json()["claimable"] == "0")

        handle, paid_out = Federation.open(run_copy), int(first["rewards"])
        for peer in peers:
            key = Key.load(run_copy / "keys" / f"{peer['name']}.json")
            paid_out += handle.claim(key) + handle.leave(key)
            assert token.balanceOf(key.address).call() == int(peer["rewards"]) + int(view["stake"])
        paid_out += handle.claim(Key.load(run_copy / "keys" / "owner.json"))
        assert (paid_out, token.balanceOf(view["address"]).call()) == (paid_in, 0)
    cli("audit", "--dir", run_copy)


def test_rounds_provenance_and_errors(run_copy):
    report = json.loads((run_copy / "report.json").read_text())
    models = [round_["model"] for round_ in report["rounds"]]
    with serving(run_copy) as (get, chain):
        assert [round_["model"] for round_ in get("/v1/rounds").json()] == models
        second = get("/v1/rounds/2").json()
        assert (second["base"], len(second["updates"]), len(second["attesters"])) == (
            models[0],
            8,
            5,
        )
        assert set(second["updates"][0]["scores"]) == set(second["committee"])
        origin = get(f"/v1/models/{models[1]}/provenance").json()
        assert [step["model"] for step in origin["lineage"]][1:] == models[:2]
        assert (
            web3_at(chain).eth.get_transaction_receipt(origin["transaction"]).blockNumber
            == origin["block"]
        )
        statuses = {
            "/docs": 200,
            "/openapi.json": 200,
            "/healthz": 200,
            "/v1/rounds/11": 404,
            "/v1/rounds/0": 404,
            "/v1/rounds/x": 422,
            "/v1/peers/0x" + "0" * 40: 404,
            "/v1/peers/peer-0/rewards": 422,
            "/v1/models/x/provenance": 422,
            f"/v1/models/{second['updates'][0]['manifest']}/provenance": 404,
        }
        assert {path: get(path).status_code for path in statuses} == statuses
        assert "fedledger_rounds_settled_total 10.0" in get("/metrics").text
        assert get("/v1/peers", headers={"Host": "rebound.example"}).status_code == 400
        assert (
            requests.post(chain, json={}, headers={"Origin": "https://page.example"}).status_code
            == 403
        )


def test_a_devnet_serves_while_it_runs_and_afterwards(tmp_path):
    port, log = free_port(), tmp_path / "log"
    options = ("--rounds", 2, "--serve", "--port", port, "--dir", tmp_path / "run")
    with running(FEDLEDGER, "devnet", *options, log=log):
        eventually(lambda: is_listening(port) and "Still serving" in log.read_text())
        assert (
            requests.get(f"http://127.0.0.1:{port}/v1/federation").json()["ending"] == "rounds done"
        )
        assert "Try next" in log.read_text()
        assert "rounds done" in cli("status", "--dir", tmp_path / "run").stdout
