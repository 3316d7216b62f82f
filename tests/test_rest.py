"""REST and the token, held against direct contract calls through web3."""

import asyncio
import csv
import http.client
import io
import json
import signal
import socket
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
import requests
from safetensors.numpy import load, load_file

from fedledger import Federation, Key
from node.api.app import create_app
from node.api.limits import BURST
from node.system.spreadsheet import as_csv, as_text
from support import (
    FEDLEDGER,
    cli,
    contracts,
    eventually,
    free_port,
    is_listening,
    running,
    serving,
    web3_at,
)


def test_reputation_and_rewards_are_the_contracts_and_tokens_are_conserved(run_copy):
    with serving(run_copy) as server:
        get, chain = server.get, server.chain
        view, peers = get("/v1/federation").json(), get("/v1/peers").json()
        federation, token = contracts(web3_at(chain), view["address"], view["token"])
        for peer in peers:
            (rewards, reputation, *_), *_ = federation.memberOf(peer["address"]).call()
            standing = get(f"/v1/peers/{peer['address'].lower()}/reputation").json()
            pay = get(f"/v1/peers/{peer['address']}/rewards").json()
            assert standing["points"] == reputation
            assert standing["reputation"] == peer["reputation"] == reputation / 10_000
            assert pay["rewards"] == peer["rewards"] == str(rewards)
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
    cli("audit", "--dir", run_copy, "--no-scores")


def test_rounds_provenance_and_errors(default_run, served):
    report = json.loads((default_run / "report.json").read_text())
    models = [round_["model"] for round_ in report["rounds"]]
    get, chain = served.get, served.chain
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
        requests.post(chain, json={}, headers={"Origin": "https://page.example"}).status_code == 403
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


def test_refusals_name_their_cause(served):
    causes = {
        "/v1/peers/nobody": "address: give 0x and 40 hexadecimal digits",
        "/v1/peers?limit=0": "limit: Input should be greater than or equal to 1",
        "/v1/rounds/99/transactions": "there is no round 99; 10 have begun",
        f"/v1/peers/0X{'A' * 40}/updates": "is not a member",
    }
    for path, cause in causes.items():
        assert cause in served.get(path).json()["detail"]


def test_pages_filters_and_the_block_behind_each_answer(served):
    everyone, walked, query = served.get("/v1/peers").json(), [], "?limit=3"
    while query:
        page = served.get(f"/v1/peers{query}")
        walked, query = walked + page.json(), page.links.get("next", {}).get("url")
        assert page.headers["X-Total-Count"] == "8"
    assert walked == everyone
    assert int(page.headers["X-Block-Number"]) == web3_at(served.chain).eth.block_number
    richest = max(everyone, key=lambda peer: int(peer["rewards"]))
    assert served.get("/v1/peers?sort=rewards&limit=1").json() == [richest]
    assert served.get("/v1/peers?search=+PEER-3+").json() == [everyone[3]]
    assert served.get("/v1/peers?status=left").json() == []
    span, address = "from_round=3&to_round=4", everyone[0]["address"].upper()
    for found in (
        served.get(f"/v1/rounds?{span}").json(),
        served.get(f"/v1/peers/{address}/updates?{span}").json(),
        served.get(f"/v1/peers/{address}/rewards?{span}").json()["history"],
        served.get(f"/v1/peers/{address}/reputation?{span}").json()["history"],
        served.get(f"/v1/curve?{span}").json()["rounds"],
    ):
        assert [one["round"] for one in found] == [3, 4]
    assert served.get("/v1/rounds?to_round=0").json() == []


def test_a_members_workings_add_up_to_what_the_contract_paid(served):
    for peer in served.get("/v1/peers").json():
        steps = served.get(f"/v1/peers/{peer['address']}/updates").json()
        assert sum(int(step["reward"]) for step in steps) + int(peer["fees"]) == int(
            peer["rewards"]
        )
        assert steps[-1]["contribution"] == peer["contribution"]
        for step in steps:
            assert int(step["reward"]) == min(int(step["claim"]), int(step["cap"]))
            assert step["accepted"] == (step["reputation_before"] > 0)


def test_a_round_takes_two_transactions_which_have_their_receipts_gas(served):
    calls, eth = served.get("/v1/rounds/2/transactions").json(), web3_at(served.chain).eth
    assert [call["name"] for call in calls] == ["Submitted", "Agreed"]
    assert calls[-1]["gas"] == eth.get_transaction_receipt(calls[-1]["transaction"]).gasUsed
    assert served.get("/v1/curve").json()["rounds"][1]["gas"] == sum(call["gas"] for call in calls)


def test_events_replay_resume_and_arrive_live(run_copy):
    def messages(lines):
        return (json.loads(line[5:]) for line in lines if line.startswith("data:"))

    with serving(run_copy) as server:
        past = list(messages(server.get("/v1/events?after=0&follow=false").text.splitlines()))
        assert (past[0]["name"], past[-1]["name"]) == ("Created", "Ended")
        resumed = server.get(
            "/v1/events?follow=false", headers={"Last-Event-ID": str(len(past) - 1)}
        )
        assert list(messages(resumed.text.splitlines())) == past[-1:]
        with server.get("/v1/events", stream=True, timeout=60) as stream:
            key = Key.load(run_copy / "keys" / "peer-1.json")
            Federation.open(run_copy).claim(key)
            news = next(messages(stream.iter_lines(1, decode_unicode=True)))
        assert (news["name"], news["member"], news["round"]) == ("Claimed", key.address, None)


def test_ctrl_c_stops_the_server_quietly_while_a_page_is_listening(run_copy):
    with serving(run_copy) as server, server.get("/v1/events", stream=True, timeout=60):
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(60) == 130
        assert "Traceback" not in server.log.read_text()


def test_a_model_needs_the_token_and_is_the_exported_one(served, default_run, tmp_path):
    origin = Federation.open(default_run).export(tmp_path / "model.safetensors", round=3)
    path = f"/v1/models/{origin.model}/file"
    for headers in ({}, {"Authorization": "Bearer guess"}, {"Cookie": f"token={served.secret}"}):
        assert served.get(path, headers=headers).status_code == 401
    answer = served.get(path, headers=served.token | {"Origin": "https://page.example"})
    assert not any(name.lower().startswith("access-control") for name in answer.headers)
    tensors, exported = load(answer.content), load_file(tmp_path / "model.safetensors")
    assert {k: v.tobytes() for k, v in tensors.items()} == {
        k: v.tobytes() for k, v in exported.items()
    }
    assert "aggregates" not in served.get("/v1/audit").json()["checked"]
    assert served.get("/v1/audit", headers=served.token).json()["checked"]["aggregates"] == 10


def test_another_host_gets_nothing_private_and_only_so_many_requests(run_copy):
    """The application is called directly, as if from an address of the documentation range."""

    async def scenario():
        federation = Federation.open(run_copy)
        async with federation.follow() as indexer:
            app = create_app(federation.site(indexer), "0.0.0.0")
            transport = httpx.ASGITransport(app, client=("192.0.2.7", 1))
            async with httpx.AsyncClient(
                transport=transport, base_url="http://localhost"
            ) as client:
                model = await client.get(f"/v1/models/{indexer.ledger.model.cid}/file")
                curve = (await client.get("/v1/curve")).json()
                flood = [client.get("/" + "x" * 3000) for _ in range(2 * BURST)]
                statuses = [answer.status_code for answer in await asyncio.gather(*flood)]
        assert model.status_code == 401
        assert (curve["source"], curve["rounds"][0]["accuracy"]) == ("withheld", None)
        assert set(statuses[: BURST // 2]) == {414}
        assert 429 in statuses

    asyncio.run(scenario())


def test_a_body_or_endless_headers_are_refused_before_they_are_read(served):
    address = served.url.removeprefix("http://")
    connection = http.client.HTTPConnection(address, timeout=30)
    connection.request("GET", "/v1/peers", headers={"Content-Length": str(10**12)})
    assert connection.getresponse().status == 413
    with socket.create_connection(("127.0.0.1", connection.port), timeout=30) as raw:
        raw.sendall(b"GET /v1/peers HTTP/1.1\r\nX: " + b"x" * 40_000)
        assert raw.recv(12) == b"HTTP/1.1 400"


def test_the_limit_on_headers_holds_for_each_request_of_a_connection(served):
    connection = http.client.HTTPConnection(served.url.removeprefix("http://"), timeout=30)
    for size, status in (*[(16_000, 200)] * 3, (16_400, 400)):
        connection.request("GET", "/healthz", headers={"X": "x" * size})
        answer = connection.getresponse()
        answer.read()
        assert answer.status == status


def test_the_csv_has_everyones_rewards(served):
    peers = served.get("/v1/peers").json()
    for by, column in (("member", "rewards"), ("round", "reward")):
        text = served.get(f"/v1/rewards.csv?by={by}").content.decode("utf-8-sig")
        rows = list(csv.DictReader(io.StringIO(text)))
        for peer in peers:
            own = [int(row[column]) for row in rows if row["name"] == peer["name"]]
            assert sum(own) == int(peer["rewards"])


@pytest.mark.parametrize(
    "name",
    ["=1+1", "+1", "-1", "@SUM(1)", "\t=1", " =1", "＝1", "007", "1e5", "TRUE", "Mar 1", "SEPT2"],
)
def test_a_name_that_a_spreadsheet_would_evaluate_is_marked_as_text(name):
    assert as_text(name).startswith("'")


@pytest.mark.parametrize("name", ["Mayo Clinic", "Sjúkrahús 2", 'a";=1+1', "a,=1+1", "a\n=1+1"])
@pytest.mark.parametrize("separator", ",;")
def test_other_names_stay_whole_under_either_separator(name, separator):
    text = as_csv(iter([(as_text(name), 1)])).decode("utf-8-sig")
    (row,) = csv.reader(io.StringIO(text), delimiter=separator)
    assert row[0].startswith(name.replace("\n", " "))


def test_schemathesis_finds_nothing(served, tmp_path):
    address, model = (
        served.get("/v1/peers").json()[0]["address"],
        served.get("/v1/federation").json()["model"],
    )
    known = f'"path.address" = "{address}"\n"path.cid" = "{model}"\n"path.n" = 2\n'
    # Once with made-up names and once with real ones. A stream that follows would never end.
    for parameters in ("", known):
        (tmp_path / "schemathesis.toml").write_text(f"[parameters]\nfollow = false\n{parameters}")
        command = [
            Path(sys.executable).with_name("schemathesis"),
            "run",
            f"{served.url}/openapi.json",
        ]
        command += ["--checks=all", "--max-examples=10", "--seed=1", "--phases=coverage,fuzzing"]
        command += ["--header", f"Authorization: Bearer {served.secret}"]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
