"""Every misbehaviour through the devnet, on digits. benchmarks/attacks.py measures them in full."""

import json

import pytest

from devnet.misbehave import assign
from devnet.misbehave.cheat import cheat_type
from fedledger import Federation
from node.errors import ConfigError
from support import cli, devnet


def pay(report, *behaviours):
    chosen = [p for p in report["peers"] if not behaviours or p["behaviour"] in behaviours]
    assert chosen
    return sum(int(peer["rewards"]) for peer in chosen)


def test_updates_without_work_of_their_own_are_refused_with_the_reason_and_not_paid(tmp_path):
    cheats = {"replay:0.5": "stale", "copy": "stale", "noise": "stale", "alie": "twin"}
    options = ("--misbehave", "replay:0.5,copy,noise,alie=2,ipm", "--peers", 14, "--rounds", 4)
    report = devnet(tmp_path / "run", *options)
    assert pay(report, *cheats, "ipm") == 0
    updates = Federation.open(tmp_path / "run").round(3).updates
    reasons = {p["behaviour"]: u.rejection for p, u in zip(report["peers"], updates, strict=True)}
    assert reasons == {"honest": None, "ipm": "reputation", **cheats}
    cli("audit", "--dir", tmp_path / "run", "--no-scores")


def test_bad_validators_change_no_model_and_the_audit_names_them(tmp_path):
    """Three of eight: they often hold most of a committee, but never of an appeal."""
    honest = devnet(tmp_path / "honest", "--rounds", 3)["rounds"]
    for name, misbehave in (("scores", "lie=2,lazy"), ("attested", "false-attest=3")):
        report = devnet(tmp_path / name, "--misbehave", misbehave, "--rounds", 3)
        assert [one["loss"] for one in report["rounds"]] == [one["loss"] for one in honest]
        assert any(one["appealed"] for one in report["rounds"])
        found = json.loads(cli("audit", "--dir", tmp_path / name, "--json", status=1).stdout)
        text = " ".join(finding["message"] for finding in found["findings"])
        assert [peer["address"] in text for peer in report["peers"]] == [False] * 5 + [True] * 3
        assert found["checked"]["aggregates"] == 3


def test_withholding_hides_nothing_and_a_withheld_reveal_costs_the_stake(tmp_path):
    report = devnet(tmp_path / "run", "--misbehave", "withhold=2,no-reveal", "--rounds", 6)
    assert all(one["accepted"] == one["updates"] for one in report["rounds"][:4])
    assert [peer["slashed"] != "0" for peer in report["peers"]] == [False] * 7 + [True]
    assert report["peers"][-1]["stake"] == "0"
    cli("audit", "--dir", tmp_path / "run", "--no-scores")


def test_a_backdoor_takes_under_plain_averaging_but_not_under_the_defaults(tmp_path):
    options = ("--misbehave", "backdoor=3", "--rounds", 5)
    assert devnet(tmp_path / "plain", *options, "--set", "preset=fedavg")["backdoor_success"] > 0.5
    assert devnet(tmp_path / "default", *options)["backdoor_success"] < 0.1
    cli("audit", "--dir", tmp_path / "plain", "--no-scores")


def test_pay_and_the_audit_under_a_robust_aggregator(tmp_path):
    misbehave = ("--misbehave", "label-noise:0.8,on-off:1,overfit,scale", "--peers", 10)
    report = devnet(tmp_path / "run", *misbehave, "--rounds", 4, "--set", "aggregator=median")
    each = pay(report, "honest") / 6
    assert max(pay(report, name) for name in ("label-noise:0.8", "on-off:1")) < each / 2
    assert max(pay(report, name) for name in ("overfit", "scale")) < 1.25 * each
    assert Federation.open(tmp_path / "run").audit().checked["aggregates"] == 4


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("replay:much", "a strength is a number"),
        ("replay:-1=2", "a strength is a number"),
        ("lazy:2", "takes no strength"),
        ("label-noise:30", "the most is 1"),
    ],
)
def test_a_wrong_strength_is_named(text, message):
    with pytest.raises(ConfigError, match=message):
        cheat_type(assign(text, 8)[-1])
