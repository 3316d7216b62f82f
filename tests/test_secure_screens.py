"""The screens of secure rounds, and which settings leave updates secret."""

import numpy as np
import pytest

from fedledger import Federation
from incentives.scores import Refusal
from node.config.settings import load_settings
from node.errors import ConfigError
from node.learning.screening.patterns import foreign_outputs
from node.secure.screens import are_main_directions, main_directions, refusals
from support import devnet

WANTED = ("stale", "twin")


def honest_numbers(random, members):
    return random.standard_normal((members, 6)) * [20, 15, 12, 10, 1, 1]


@pytest.mark.parametrize("members", [3, 20, 300])
@pytest.mark.parametrize("alike", [0, 0.99])
def test_honest_members_pass_however_many_or_alike_they_are(members, alike):
    random, refused = np.random.default_rng(0), []
    for _ in range(3000 // members):
        own = honest_numbers(random, members)
        numbers = alike**0.5 * own[0] + (1 - alike) ** 0.5 * honest_numbers(random, members)
        refused += map(bool, refusals(numbers, np.ones(members), WANTED))
    assert np.mean(refused) < 0.02


@pytest.mark.parametrize(("declared", "least"), [(1, 0.98), (0.05, 0.55)])
def test_noise_is_stale_even_if_its_author_understates_its_length(declared, least):
    random, caught = np.random.default_rng(0), []
    for _ in range(300):
        numbers = np.vstack([random.standard_normal(6), honest_numbers(random, 9)])
        caught.append(refusals(numbers, np.array([declared] + [1] * 9), WANTED)[0] is Refusal.STALE)
    assert np.mean(caught) > least


def test_a_holder_cannot_choose_directions_of_its_own():
    random = np.random.default_rng(0)
    remainders = (random.standard_normal((16, 500)) * np.geomspace(1, 0.2, 16)[:, None]).astype(
        "f4"
    )
    rows = main_directions(remainders)
    turn, _ = np.linalg.qr(random.standard_normal((4, 4)))
    assert are_main_directions(turn @ rows, remainders * (1 + 1e-4 * random.random((16, 500))))
    weakest = np.linalg.svd(remainders, full_matrices=False)[2][-4:]
    prying = np.vstack([rows[:3], 0.99 * rows[3] + 0.14 * np.eye(1, 500)])
    for false in (weakest, prying, rows[[0, 0, 1, 2]], 2 * rows):
        assert not are_main_directions(false, remainders)


@pytest.mark.parametrize("triggers", [0, 1, 3])
def test_strong_patterns_are_foreign_unless_they_lower_the_loss(triggers):
    random = np.random.default_rng(0)
    outputs, inputs = (np.linalg.qr(random.standard_normal((n, 4)))[0].T for n in (60, 90))
    signal, *others = (np.outer(*pair) for pair in zip(outputs, inputs, strict=True))
    change = 900 * signal + 90 * sum(others[:triggers]) + random.standard_normal((60, 90))
    found, *_ = foreign_outputs(change, -signal, np.eye(90), 8)
    assert len(found) == triggers
    assert np.linalg.norm(found @ outputs[1:].T) ** 2 == pytest.approx(triggers, abs=0.1)


def test_secret_updates_without_work_of_their_own_are_refused_and_not_paid(tmp_path):
    cheats = {"replay:0.5": "stale", "noise": "stale", "alie": "twin"}
    options = ("--misbehave", "replay:0.5,noise,alie=3", "--peers", 12, "--rounds", 2)
    peers = devnet(tmp_path / "run", *options)["peers"]
    federation = Federation.open(tmp_path / "run")
    updates = federation.round(2).updates
    reasons = {p["behaviour"]: u.rejection for p, u in zip(peers, updates, strict=True)}
    assert reasons == {"honest": None, **cheats}
    assert [peer["rewards"] == peer["fees"] for peer in peers] == [False] * 7 + [True] * 5
    assert federation.audit().checked["gradients"] == 2


@pytest.mark.parametrize(
    ("chosen", "is_secure"),
    [
        ({}, True),
        ({"min_members": 2, "trainers": 2}, True),
        ({"pay": "weight", "epsilon": 1, "server_optimizer": "fedadam"}, True),
        ({"secure_aggregation": False}, False),
        ({"preset": "fedavg"}, False),
        ({"aggregator": "median"}, False),
        ({"contribution": "gtg"}, False),
        ({"compression": "top-k"}, False),
        ({"methods": "scaffold"}, False),
        ({"trainers": 2}, False),
    ],
)
def test_updates_are_secret_unless_a_setting_needs_them_open(tmp_path, chosen, is_secure):
    assert load_settings(tmp_path, chosen).secure_aggregation is is_secure
    if not is_secure and "secure_aggregation" not in chosen:
        with pytest.raises(ConfigError, match="secure_aggregation needs"):
            load_settings(tmp_path, chosen | {"secure_aggregation": True})
