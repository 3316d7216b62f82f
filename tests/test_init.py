"""What `init` makes of one site's file, and what it must keep to itself."""

import numpy as np
import polars as pl
import pytest

from fedledger import FedledgerError, Table, init_task
from support import cli

ROWS = 240


def site(seed=0, **more):
    random = np.random.default_rng(seed)
    return {
        "age": random.integers(30, 80, ROWS),
        "glucose": random.normal(120, 25, ROWS).round(),
        "weight": random.normal(78, 14, ROWS).round(1),
        "sick": random.choice(["no", "yes"], ROWS),
    } | more


def saved(folder, columns, name="site.csv"):
    pl.DataFrame(columns).write_csv(folder / name)
    return folder / name


def inferred(folder, columns, label="sick"):
    return init_task(folder / "task", saved(folder, columns), label)


def cycled(*values):
    return np.random.default_rng(len(values)).permutation(np.resize(values, ROWS))


def test_identifiers_and_dates_stay_out_and_what_is_shared_is_printed(tmp_path):
    numbers = np.random.default_rng(1).permutation(ROWS)
    columns = site(
        SubjectID=numbers * 7,
        seen=cycled("2026-01-01", "2026-01-02"),
        sex=cycled("f", "m"),
        **{"NHS number": 4000000001 + numbers * 13, "Body mass index": 18 + numbers / 10},
    )
    path = saved(tmp_path, columns)
    printed = cli("init", tmp_path / "task", "--csv", path, "--label", "Sick").stdout
    table = Table.load(tmp_path / "task" / "assets" / "table.json")
    names = [column.name for column in table.columns]
    assert names == ["age", "glucose", "weight", "sex", "Body mass index"]
    assert f"mean {table.columns[0].mean:g}" in printed
    assert "categories: f, m" in printed
    assert "class_shares" not in (tmp_path / "task" / "fedledger.toml").read_text()
    with pytest.raises(FedledgerError, match="already exists"):
        init_task(tmp_path / "task")


@pytest.mark.parametrize("visits", [4, 12, 20])
def test_nothing_about_one_patient_enters_the_task_whatever_the_headings(tmp_path, visits):
    patients = np.arange(ROWS) // visits
    words = [f"secret{chr(97 + n % 26)}{chr(97 + n // 26)}" for n in patients]
    columns = site(
        氏名=words,
        osoite=[f"{n} {word} street" for n, word in zip(patients, words, strict=True)],
        posta=[f"{word}@example.org" for word in words],
        診断=np.where(patients == 0, "secret disease", cycled("asthma", "diabetes")),
    )
    found = inferred(tmp_path, columns)
    written = "".join(path.read_text("utf-8") for path in (tmp_path / "task").rglob("*.*"))
    assert "secret" not in written
    assert found.table.columns[-1].values == ["asthma", "diabetes", "(other)"]
    assert found.withheld == {"診断": visits}


def test_a_value_that_only_another_site_has_is_other_and_counted_there(tmp_path, caplog):
    table = inferred(tmp_path, site(ward=cycled("east", "west"))).table
    inputs, _ = table.dataset(saved(tmp_path, site(ward=cycled("east", "north")), "b.csv")).tensors
    assert inputs[:, -3:].sum(0).tolist() == [ROWS / 2, 0, ROWS / 2]
    assert "119 more cells are not among the task's categories" in caplog.text


@pytest.mark.parametrize(("name", "factor"), [("glucose", 1 / 18), ("weight", 2.2046)])
def test_another_unit_is_refused_but_other_people_are_not(tmp_path, name, factor):
    table, other = inferred(tmp_path, site()).table, site(1)
    shifted = other | {name: other[name] * 1.3, "age": other["age"] - 25}
    assert len(table.dataset(saved(tmp_path, shifted, "b.csv"))) == ROWS
    with pytest.raises(FedledgerError, match=f"column '{name}': values are around"):
        table.dataset(saved(tmp_path, other | {name: other[name] * factor}, "c.csv"))


@pytest.mark.parametrize("code", [0, -1, 999])
def test_a_code_for_not_measured_is_a_missing_value(tmp_path, code):
    table, columns = inferred(tmp_path, site()).table, site(1)
    coded, empty = (
        table.dataset(saved(tmp_path, columns | {"glucose": [cell, *columns["glucose"][1:]]}))
        for cell in (float(code), None)
    )
    assert coded.tensors[0].tolist() == empty.tensors[0].tolist()


def test_zero_is_a_value_where_measurements_come_close_to_it(tmp_path):
    table = inferred(tmp_path, site(size=np.random.default_rng(0).gamma(2.5, 1, ROWS))).table
    assert [column.positive for column in table.columns] == [True, True, True, False]


def test_a_dash_beside_pluses_and_na_beside_regions_are_values(tmp_path):
    columns = site(sick=cycled("-", "+", "++", "++."), region=cycled("NA", "EU", "APAC"))
    found = inferred(tmp_path, columns)
    assert dict(zip(found.table.label.values, found.class_counts, strict=True)) == {
        "-": ROWS / 4,
        "+": ROWS / 4,
        "++": ROWS / 2,
    }
    assert found.table.columns[-1].values == ["apac", "eu", "na", "(other)"]


def test_results_below_a_laboratorys_limit_are_numbers(tmp_path):
    found = inferred(tmp_path, site(crp=cycled("<0.1", "<0.1", "0.4", "1.3", "2.2")))
    assert found.table.columns[-1].mean == pytest.approx(0.8, abs=0.01)


def test_columns_are_judged_by_the_rows_that_have_a_label(tmp_path):
    labelled = np.arange(ROWS) < ROWS / 2
    columns = site(
        sick=np.where(labelled, cycled("no", "yes"), ""),
        constant=np.where(labelled, 1, cycled(2, 3)),
        empty=np.where(labelled, "", cycled("a", "b")),
    )
    assert inferred(tmp_path, columns).left_out.keys() == {"constant", "empty"}


def test_a_number_too_large_to_scale_is_named(tmp_path):
    with pytest.raises(FedledgerError, match=r"line \d+, column 'weight'.* is too large"):
        inferred(tmp_path, site(weight=cycled(1e308, -1e308, 5.0)))
