"""Every misbehaviour through the devnet, on digits. benchmarks/attacks.py measures them in full."""

import json

import pytest

from devnet.misbehave import assign
from devnet.misbehave.cheat import cheat_type
from fedledger import Federation
from node.config.settings import Settings
from node.errors import ConfigError
from support import OPEN, cli, devnet


def pay(report, *behaviours):
    """For training."""
    chosen = [p for p in report["peers"] if not behaviours or p["behaviour"] in behaviours]
    assert chosen
    return sum(int(peer["rewards"]) - int(peer["fees"]) for peer in chosen)


def test_updates_without_work_of_their_own_are_refused_with_the_reason_and_not_paid(tmp_path):
    cheats = {"replay:0.5": "stale", "copy": "stale", "noise": "stale", "alie": "twin"}
    options = ("--misbehave", "replay:0.5,copy,noise,alie=2,ipm", "--peers", 14, "--rounds", 3)
    report = devnet(tmp_path / "run", *options)
    assert pay(report, *cheats, "ipm") == 0
    assert [peer["status"] for peer in report["peers"]][8:11] == ["dormant"] * 3
    updates = Federation.open(tmp_path / "run").round(3).updates
    reasons = {p["behaviour"]: u.rejection for p, u in zip(report["peers"], updates, strict=True)}
    assert reasons == {"honest": None, "ipm": "reputation", **cheats}
    cli("audit", "--dir", tmp_path / "run", "--no-scores")


def test_bad_validators_change_no_model_earn_no_fee_and_are_named(tmp_path):
    """Three of seven: one is on every committee, and they never hold most of an appeal's."""
    options = ("--peers", 7, "--rounds", 3, *OPEN)
    honest = devnet(tmp_path / "honest", *options)["rounds"]
    for name, misbehave in (("scores", "lie=3"), ("attested", "false-attest=3")):
        report = devnet(tmp_path / name, "--misbehave", misbehave, *options)
        assert [one["loss"] for one in report["rounds"]] == pytest.approx(
            [one["loss"] for one in honest], rel=0.02
        )
        found = json.loads(cli("audit", "--dir", tmp_path / name, "--json").stdout)
        text = " ".join(found["incidents"])
        named = [peer["address"] in text for peer in report["peers"]]
        assert (any(named[:4]), any(named[4:]), found["checked"]["aggregates"]) == (False, True, 3)
        fees = [int(peer["fees"]) for peer in report["peers"]]
        assert all(fees[:4])
        assert (
            sum(fees[4:]) == 0 if name == "scores" else all(r["appealed"] for r in report["rounds"])
        )


def test_a_groundless_appeal_and_a_guessed_sheet_cost_their_authors(tmp_path):
    report = devnet(tmp_path / "run", "--peers", 7, "--misbehave", "lazy,appeal=3", "--rounds", 2)
    federation, appellants = Federation.open(tmp_path / "run"), report["peers"][-3:]
    for round_ in map(federation.round, (1, 2)):
        assert round_.appealed_by in [peer["address"] for peer in appellants]
        unpaid = [update.author for update in round_.updates if not update.reward]
        assert unpaid == [round_.appealed_by]
        assert round_.fees_by_validator[round_.appealed_by] == 0
    assert report["peers"][3]["fees"] == "0"
    assert federation.audit(scores=False).result == "verified"


def test_withholding_hides_nothing_and_a_silent_validator_is_replaced(tmp_path):
    options = ("--peers", 5, "--misbehave", "withhold=2,no-reveal", "--rounds", 3)
    report = devnet(tmp_path / "run", *options)
    assert all(one["accepted"] == one["updates"] == 5 for one in report["rounds"])
    assert [peer["fees"] != "0" for peer in report["peers"]] == [True] * 4 + [False]
    assert {peer["slashed"] for peer in report["peers"]} == {"0"}
    cli("audit", "--dir", tmp_path / "run", "--no-scores")


@pytest.mark.parametrize(("peers", "misbehave"), [(4, "crash,noise"), (3, "sign-flip")])
def test_one_cheat_among_three_is_not_paid(tmp_path, peers, misbehave):
    report = devnet(tmp_path / "run", "--peers", peers, "--misbehave", misbehave, "--rounds", 5)
    assert pay(report, report["peers"][-1]["behaviour"]) < 0.005 * pay(report)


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
        cheat_type(assign(text, 8)[-1], Settings())
