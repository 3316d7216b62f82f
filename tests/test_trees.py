import json

import numpy as np
import polars as pl
import pytest
import xgboost

import fedledger
from node.config.settings import Settings, load_settings
from node.errors import ConfigError
from node.export.xgboost import xgboost_bytes
from node.learning.model.codec import Model
from node.learning.trees.alone import boost_alone
from node.learning.trees.bins import MAX_BINS, Bins
from node.learning.trees.ensemble import Columns, Ensemble
from node.learning.trees.growth import grow, regrow
from node.learning.trees.losses import derivatives
from node.learning.trees.site import Rows, Site
from node.round.families.trees import BoostedTrees
from node.secure.pairwise import PairwiseSums, total_of
from node.secure.sections import Declared, Section
from node.secure.sharing import public_key
from node.secure.terms import terms_of
from node.storage.charter import Charter
from node.storage.home import Home
from p2p.errors import MalformedError
from support import cli, devnet

OBJECTIVES = {1: "reg:squarederror", 2: "binary:logistic", 3: "multi:softprob"}
SETTINGS = Settings.model_construct(trees=4, learning_rate=0.3, subsample=1.0)


def table(outputs, count=900, seed=0):
    """Few distinct values, so that XGBoost has the same bins."""
    random = np.random.default_rng(seed)
    inputs = random.integers(0, 9, (count, 4)).astype("f4")
    signal = (inputs[:, 0] - 4) * (inputs[:, 1] > 3) / 2 + inputs[:, 2] / 4 - 1
    inputs[random.random(inputs.shape) < 0.1] = np.nan
    signal += random.normal(0, 0.7, count) + np.isnan(inputs[:, 3])
    labels = signal if outputs == 1 else np.digitize(signal, [0, 1][: outputs - 1])
    columns = Columns(list("abcd"), [(4.0, 2.5)] * 4, outputs)
    return Ensemble.empty(columns, 3, 12), Rows(inputs, labels)


def together(base, sites):
    growth, sums = grow(base, SETTINGS, 1), []
    question = next(growth)
    try:
        while True:
            sums.append(sum(site.answer(question) for site in sites))
            question = growth.send(sums[-1])
    except StopIteration as end:
        return end.value, [one.tobytes() for one in sums]


def split_up(base, rows, parts=(100, 300)):
    pieces = np.split(np.argsort(rows.labels, kind="stable"), parts)
    shares = [len(piece) / len(rows.labels) for piece in pieces]
    own = [Rows(rows.inputs[piece], rows.labels[piece]) for piece in pieces]
    return [
        Site(base, *pair, 1.0, n) for n, pair in enumerate(zip(own, shares, strict=True))
    ], shares


@pytest.mark.parametrize("outputs", OBJECTIVES)
def test_skewed_sites_grow_the_trees_that_xgboost_grows_on_all_rows(outputs):
    base, rows = table(outputs)
    grown, _ = together(base, split_up(base, rows)[0])
    ours = base.extended(grown.intercepts, grown.trees).margins_of(rows.inputs).T
    start = np.broadcast_to(grown.intercepts, ours.shape).copy()
    data = xgboost.DMatrix(*rows, base_margin=start)
    parameters = {"objective": OBJECTIVES[outputs], "max_depth": 3, "eta": 0.3, "nthread": 1}
    booster = xgboost.train(parameters | {"num_class": 3 * (outputs == 3)}, data, 4)
    theirs = booster.predict(data, output_margin=True).reshape(ours.shape)
    assert np.abs(ours - start).max() > 0.5
    np.testing.assert_allclose(ours, theirs, atol=2e-4)


@pytest.mark.parametrize("outputs", OBJECTIVES)
def test_the_members_parts_add_up_to_the_leaves_and_the_record_gives_the_same_bits(outputs):
    base, rows = table(outputs)
    sites, shares = split_up(base, rows)
    grown, sums = together(base, sites)
    mean = sum(share * site.change(grown) for share, site in zip(shares, sites, strict=True))
    np.testing.assert_allclose(mean, grown.trees.leaves, atol=1e-6)
    again = regrow(grow(base, SETTINGS, 1), sums)
    assert [one.tobytes() for one in again.trees] == [one.tobytes() for one in grown.trees]
    for wrong in (sums[:-1], [*sums, sums[-1]], [sums[0][8:], *sums[1:]], []):
        with pytest.raises(MalformedError):
            regrow(grow(base, SETTINGS, 1), wrong)


@pytest.mark.parametrize("seed", range(8))
def test_any_sums_give_finite_bounded_trees(seed):
    base, _ = table(seed % 3 + 1)
    random, growth = np.random.default_rng(seed), grow(base, SETTINGS, 1)
    most = 2 ** [63, 31][seed % 2] - 1
    question = next(growth)
    with pytest.raises(StopIteration) as end:  # noqa: PT012
        while True:
            question = growth.send(random.integers(-most * (seed < 6), most, question.size))
    intercepts, trees, _ = end.value.value
    assert all(np.isfinite(one).all() for one in (intercepts, *trees))
    assert np.abs(trees.leaves).max() <= 0.3 * 4.0001
    assert np.abs(intercepts).max() <= 16


@pytest.mark.parametrize("outputs", OBJECTIVES)
def test_xgboost_predicts_the_same_from_an_export(outputs):
    base, rows = table(outputs)
    if outputs == 1:
        base = base._replace(columns=base.columns._replace(label_scale=(50.0, 7.0)))
    pruning = SETTINGS.model_copy(update={"min_split_loss": 5})
    model = boost_alone(boost_alone(base, rows, pruning, 1, 0), rows, pruning, 2, 1)
    assert 0 < (model.trees.features < 0).mean() < 1
    booster = xgboost.Booster(model_file=bytearray(xgboost_bytes(model, {})))
    new = table(outputs, seed=1)[1].inputs + np.float32(0.03)
    data, (mean, deviation) = xgboost.DMatrix(new, feature_names=[*"abcd"]), base.columns[3]
    ours = model.margins_of(new).T.squeeze() * deviation + mean
    np.testing.assert_allclose(booster.predict(data, output_margin=True), ours, 1e-5, 1e-5)
    np.testing.assert_allclose(booster.predict(data, pred_contribs=True).sum(-1), ours, 1e-4, 1e-4)


def test_margins_are_the_same_bits_from_an_earlier_model_or_a_reverted_one():
    base, rows = table(3)
    first, other = (
        boost_alone(base, Rows(*(a[n:] for a in rows)), SETTINGS, 1, 0) for n in (0, 99)
    )
    second = boost_alone(first, rows, SETTINGS, 2, 0)
    for known in ((one, one.margins_of(rows.inputs)) for one in (base, first, other, second)):
        for model in (first, second):
            assert (model.margins_of(rows.inputs, known) == model.margins_of(rows.inputs)).all()


def test_derivatives_follow_the_sigmoid():
    margins = np.linspace(-30, 30, 1001)[None]
    gradients, _ = derivatives(margins, np.zeros_like(margins), 2)
    np.testing.assert_allclose(gradients, 1 / (1 + np.exp(-margins)), rtol=1e-8)


def test_bins_are_quantiles_even_where_most_values_are_zero():
    random = np.random.default_rng(0)
    amounts = random.lognormal(5, 2, 20_000) * (random.random(20_000) < 0.1)
    inputs = np.stack([random.normal(2020, 3, 20_000), amounts], 1).astype("f4")
    grid = Bins.grid([(2019, 2), (100, 1000)])
    bins = grid.quantiles(np.bincount(grid.cells_of(inputs).ravel(), minlength=grid.size))
    years = np.bincount(bins.cells_of(inputs)[0])
    assert len(years) == MAX_BINS
    assert years.max() < 2 * len(inputs) / MAX_BINS
    assert len(bins.edges[1]) > 50


def test_pairwise_masks_hide_each_vector_and_cancel_only_after_the_same_history():
    secrets = [bytes([n]) * 32 for n in range(3)]
    keys = dict(enumerate(map(public_key, secrets)))
    sides = [PairwiseSums(n, secret, keys, b"test") for n, secret in enumerate(secrets)]
    vectors = np.random.default_rng(0).integers(-99, 99, (3, 40_000))

    def masked():
        return [side.masked(vector) for side, vector in zip(sides, vectors, strict=True)]

    assert total_of(first := masked()) == vectors.sum(0).tobytes()
    assert np.median(np.abs(np.frombuffer(total_of(first[:2]), "<i8"))) > 2**60
    fragment = sides[0].seal(1, b"vector")[0]
    assert sides[1].open(0, 0, fragment) == b"vector"
    assert not any([sides[1].open(0, 1, fragment), sides[2].open(0, 0, fragment)])
    for side, total in zip(sides, (b"one", b"one", b"other"), strict=True):
        side.note(total)
    assert not {*masked()} & {*first}
    assert np.median(np.abs(np.frombuffer(total_of(masked()), "<i8"))) > 2**60


def test_members_refuse_a_model_with_changed_or_too_many_trees():
    base, rows = table(2)
    first = boost_alone(base, rows, SETTINGS, 1, 0)
    second = boost_alone(first, rows, SETTINGS, 2, 0)
    family = BoostedTrees(Charter.model_construct(settings=SETTINGS))

    def verify(before, after, **changes):
        family.verify(None, Model(before.tensors, 1, 0), Model(after.tensors | changes, 1, 0))

    verify(base, first)
    verify(first, second)
    with pytest.raises(MalformedError, match="8 more trees"):
        verify(base, second)
    with pytest.raises(MalformedError, match="earlier trees"):
        verify(first, second, thresholds=second.room.thresholds + 1)
    with pytest.raises(MalformedError, match="beyond"):
        verify(base, first, leaves=first.room.leaves * 100)


@pytest.fixture(scope="module")
def sites(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trees")
    _, (inputs, labels) = table(2, 2500)
    frame = pl.DataFrame(inputs, schema=[*"abcd"]).fill_nan(None)
    ward = pl.Series(["east", "west", None]).gather(np.arange(2500) % 3)
    frame = frame.with_columns(ward=ward, ill=labels)
    for number, part in enumerate(frame.iter_slices(500)):
        part.write_csv(folder / f"{number}.csv")
    cli("init", folder / "task", "--csv", folder / "0.csv", "--label", "ill", "--trees")
    return folder


def federate(sites, run, *options):
    data = [part for n in range(5) for part in ("--data", sites / f"{n}.csv")]
    return devnet(run, "--task", sites / "task", *data, "--set", "trees=4", *options)


def audited(run):
    return json.loads(cli("audit", "--dir", run, "--json").stdout)


def test_a_federation_of_trees_shuts_out_flipped_labels_and_is_audited_and_exported(
    sites, tmp_path
):
    report = federate(sites, run := tmp_path / "run", "--rounds", 3, "--misbehave", "label-flip")
    assert [one["accepted"] for one in report["rounds"]] == [5, 4, 4]
    assert report["rounds"][-1]["metrics"]["auc"] > 0.85
    rewards = [int(peer["rewards"]) for peer in report["peers"]]
    assert rewards[-1] < 0.02 * sum(rewards)
    audit = audited(run)
    assert (audit["result"], audit["checked"]["aggregates"], len(audit["incidents"])) == (
        "verified",
        3,
        1,
    )

    cli("export", "--dir", run, "--out", model := tmp_path / "model.safetensors")
    cli("export", "--dir", run, "--out", tmp_path / "model.json", "--format", "xgboost")
    ours = fedledger.predict(sites / "task", model, sites / "0.csv")["probability of 1"]
    booster = xgboost.Booster(model_file=tmp_path / "model.json")
    assert booster.num_boosted_rounds() == 8
    wards = {
        f"ward={one}": (pl.col("ward") == one).cast(pl.Float32)
        for one in ("east", "west", "(other)")
    }
    rows = pl.read_csv(sites / "0.csv").with_columns(**wards)[booster.feature_names]
    np.testing.assert_allclose(booster.inplace_predict(rows.to_numpy()), ours, atol=1e-6)
    refusal = cli("devnet", "--resume", "--dir", run, "--rounds", 251, status=1).stderr
    assert "room for 1000" in refusal
    federate(sites, heir := tmp_path / "heir", "--rounds", 1, "--from", run)
    refusal = cli("devnet", "--resume", "--dir", heir, "--rounds", 249, status=1).stderr
    assert "to 1004 trees" in refusal


def test_the_long_update_of_a_tiny_site_is_not_clipped(sites, tmp_path):
    """Or the trees would be left out, and the difference would show that update."""
    rows = pl.concat([pl.read_csv(sites / f"{n}.csv") for n in range(5)] * 16)
    parts = [rows, rows.head(100), rows.filter(pl.col("ill") == 1).head(12)]
    for number, part in enumerate(parts):
        part.write_csv(tmp_path / f"{number}.csv")
    data = [part for n in range(3) for part in ("--data", tmp_path / f"{n}.csv")]
    options = ("--set", "trees=8", "--set", "learning_rate=1", "--set", "pay=weight", "--rounds", 2)
    devnet(run := tmp_path / "run", "--task", sites / "task", *data, *options)
    ledger = fedledger.Federation.open(run)._own_ledger()
    charter = Charter.decode(Home(run).blocks.get(ledger.charter))
    terms = terms_of(ledger, ledger.round, charter.model, BoostedTrees(charter).clipping(None))
    radius = terms.radii[Section.CHANGE]
    for author in (1, 2):
        declared = Declared.decode(ledger.round.manifests[author].digest).change
        assert 4 * radius < declared < terms.reaches[author] * radius
    assert not audited(run)["incidents"]


def test_false_histograms_keep_their_trees_out_of_the_model(sites, tmp_path):
    report = federate(sites, run := tmp_path / "run", "--rounds", 1, "--misbehave", "garble")
    assert report["rounds"][0]["metrics"]["auc"] == 0.5
    assert "its trees were left out" in audited(run)["incidents"][0]


def test_trees_grow_on_after_a_crash_and_beside_a_free_rider(sites, tmp_path):
    report = federate(
        sites, run := tmp_path / "run", "--rounds", 2, "--misbehave", "free-ride,crash"
    )
    assert [(one["updates"], one["accepted"]) for one in report["rounds"]] == [(5, 4), (4, 3)]
    assert report["rounds"][1]["loss"] < report["rounds"][0]["loss"] < 0.68
    assert audited(run)["result"] == "verified"


@pytest.mark.parametrize(
    "setting", [{"secure_aggregation": False}, {"epsilon": 8}, {"quorum": 0.5}]
)
def test_settings_that_trees_cannot_honour_are_refused(sites, setting):
    with pytest.raises(ConfigError, match="trees needs"):
        load_settings(sites / "task", setting)
