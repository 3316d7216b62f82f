import math
import runpy

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook
from safetensors.torch import load_file
from sklearn.datasets import load_diabetes

from fedledger import FedledgerError, Table, init_task, predict
from node.learning.table.cells import parse_numbers
from node.learning.table.scales import Scale, in_another_unit
from support import cli, devnet

CLEAN = "age,dose,ward,sick\n30,1250.5,Öst,yes\n50,,west,no\n40,750.5,,no\n"
ENCODED = [[-1, 0, 1, 0, 1, 0], [1, 0, 0, 1, 0, 1], [0, 0, -1, 0, 0, 0]]
TABLE = Table(
    label={"kind": "category", "name": "sick", "values": ["no", "yes"]},
    columns=[
        {"kind": "number", "name": "age", "mean": 40, "deviation": 10},
        {"kind": "number", "name": "dose", "mean": 1000.5, "deviation": 250},
        {"kind": "category", "name": "ward", "values": ["öst", "west"]},
    ],
)


def read(folder, content, name="site.csv"):
    if content is not None:
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return [tensor.tolist() for tensor in TABLE.dataset(folder / name).tensors]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("cp1252"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.upper(),
        CLEAN.replace(",", " , "),
        "sep=;\n" + CLEAN.replace(",", ";").replace(".", ","),
        "Patients by age, 2026,,\n\n" + CLEAN.replace("\n", "\n,,,\n") + "Exported today\n",
        CLEAN.replace("1250.5", '"1,250.50"').replace(",,", ",N/A,"),
        CLEAN.replace(",", ";").replace("1250.5", "1.250,5").replace("750.5", "750,5"),
        CLEAN + "35,900,west,\n",
        CLEAN.replace("sick\n", "sick\n-,$,-,-\n"),
        CLEAN.replace("yes", "Yes.").replace("west", "west\0"),
        CLEAN.replace("sick\n", "sick\n(years),[mg],,\n") + "Total,2001,,1\n",
        'sick,note,ward,dose,age\nyes,"a\nb",Öst,1250.5,30\nno,,west,,50\nno,,,750.5,40',
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_files_tensors(tmp_path, content):
    assert read(tmp_path, content) == [ENCODED, [1, 0, 0]]


def test_a_workbook_is_read_from_the_sheet_that_has_the_table(tmp_path):
    book = Workbook()
    book.active.append(["Cover page"])
    rows = [
        ["age", "dose", "ward", "sick"],
        [30, 1250.5, "Öst", "yes"],
        [50, None, "west", "no"],
        [40, 750.5, None, "no"],
    ]
    sheet = book.create_sheet()
    for row in rows:
        sheet.append(row)
    book.save(tmp_path / "site.xlsx")
    assert read(tmp_path, None, "site.xlsx") == [ENCODED, [1, 0, 0]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            "age;dose;ward;sick\n30;1.250;west;no\n",
            r"line 2, column 'dose': '1.250' may mean 1.25 or 1250",
        ),
        (CLEAN.replace("750.5", "low"), r"line 4, column 'dose': 'low' is not a number"),
        (CLEAN.replace("west", '"west'), r"line 3: a quote opens here"),
        (CLEAN.replace("west", '"west') + '45,900,west",no\n', r"line 3: a quote opens here"),
        (CLEAN.replace("west", "north"), r"line 3, column 'ward': 'north' is not among"),
        (CLEAN.replace("dose", "doze"), r"no column 'dose'; is it 'doze'"),
        (CLEAN.replace("750.5", "750,5"), r"line 4 has 5 cells under 4 headings"),
        (CLEAN.replace("ward", "Age"), r"two columns named 'age'"),
        (CLEAN + "14600,1000,west,no\n" * 12, r"'age': values are around 14600"),
        ("", "is empty"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(tmp_path, content, message):
    with pytest.raises(FedledgerError, match=message):
        read(tmp_path, content)


@given(st.floats(-1e12, 1e12), st.sampled_from(["", ",", " ", "\u202f", "'"]), st.booleans())
def test_a_number_is_read_in_either_convention(value, group, european):
    text = f"{value:,.2f}".replace(",", group)
    if european:
        text = text.translate(str.maketrans(".,", ",."))
    assert parse_numbers(pl.Series([text]), "," if european else ".").item() == round(value, 2)


@given(st.text("0123456789.,-+e%() '٣²", max_size=8), st.sampled_from(".,"))
def test_no_cell_breaks_the_number_reader(text, mark):
    value = parse_numbers(pl.Series([text]), mark).item()
    assert value is None or math.isnan(value) != any(map(str.isdigit, text))


def test_four_sites_train_a_classifier_that_predicts(tmp_path, sites):
    init_task(tmp_path / "task", sites[0], "diagnosis")
    report = devnet(
        tmp_path / "run", "--task", tmp_path / "task", *(f"--data={site}" for site in sites)
    )
    assert [peer["weight"] for peer in report["peers"]] == [160, 120, 104, 72]
    metrics = report["rounds"][-1]["metrics"]
    assert list(metrics) == ["accuracy", "auc", "sensitivity", "specificity"]
    assert metrics["accuracy"] > 0.92

    model, new = tmp_path / "model.safetensors", tmp_path / "new.csv"
    cli("export", "--dir", tmp_path / "run", "--out", model)
    rows = pl.read_csv(sites[0], infer_schema=False).head(3)
    names = ["=1+1", "007", "12"]
    rows.select(pl.Series("Case ID", names), pl.exclude("diagnosis", "^.*(id|ID)$")).write_csv(new)
    frame = predict(tmp_path / "task", model, new)
    assert frame["Case ID"].to_list() == names
    assert frame["prediction"].to_list() == rows["diagnosis"].str.to_lowercase().to_list()
    assert frame[:, 2:].sum_horizontal().to_list() == pytest.approx([1, 1, 1])
    arguments = ("predict", "--task", tmp_path / "task", "--model", model, "--csv", new)
    lines = cli(*arguments).stdout.splitlines()
    assert [line.split(",")[0] for line in lines] == ['"Case ID"', '"\'=1+1"', '"\'007"', '"12"']
    assert "already exists" in cli(*arguments, "--out", new, status=1).stderr


def test_regression_predicts_in_the_labels_own_unit(tmp_path):
    data, path, task = load_diabetes(scaled=False), tmp_path / "all.csv", tmp_path / "task"
    header = ",".join([*data.feature_names, "progress"])
    np.savetxt(
        path, np.column_stack([data.data, data.target]), "%g", ",", header=header, comments=""
    )
    init_task(task, path, "progress")
    assert (
        devnet(tmp_path / "run", "--task", task, "--data", path, "--peers", 4)["rounds"][-1][
            "accuracy"
        ]
        > 0.25
    )
    cli("export", "--dir", tmp_path / "run", "--out", tmp_path / "model.safetensors")
    code = runpy.run_path(str(task / "task.py"))
    model = code["build_model"]()
    model.load_state_dict(load_file(tmp_path / "model.safetensors"))
    assert np.abs(code["table"].predict(model, path) - data.target).mean() < 50


def test_the_plain_scaffold_runs_as_it_is(tmp_path):
    x = np.random.default_rng(0).normal(size=(4000, 20))
    np.savez(tmp_path / "data.npz", x=x, y=x[:, 0] > 0)
    cli("init", tmp_path / "task")
    options = (
        "--task",
        tmp_path / "task",
        "--data",
        tmp_path / "data.npz",
        "--peers",
        2,
        "--rounds",
        3,
    )
    assert devnet(tmp_path / "run", *options)["rounds"][-1]["accuracy"] > 0.9


def test_a_site_of_later_stages_or_longer_records_is_not_taken_for_another_unit():
    early = {"stage": Scale(1.02, 0.12), "glucose": Scale(110, 20)}
    later = {"stage": np.array([2.0] * 3 + [3.0] * 30 + [4.0] * 3)}
    assert in_another_unit(early, later) == []
    years = {"years": np.arange(12.0, 32)}
    assert in_another_unit({"years": Scale(0.63, 0.85)}, years) == []
    assert (
        in_another_unit({"years": Scale(22, 7)}, {"years": np.array([0.0, 0, 0, 1, 2] * 9)}) == []
    )
    assert in_another_unit({"years": Scale(0.063, 0.085)}, years) == ["years"]
    rounded = {"glucose": np.array([4.0, 5, 6, 6, 7, 8] * 6)}
    assert in_another_unit(early, later | rounded) == ["glucose"]
