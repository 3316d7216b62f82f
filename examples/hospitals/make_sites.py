"""Write four sites' tables, each saved in its own way, to try a table task with.

    python examples/hospitals/make_sites.py sites
    fedledger init task --csv sites/a.csv --label diagnosis
    fedledger devnet --task task --data sites/a.csv --data sites/b.csv \
        --data sites/c.csv --data sites/d.csv

The rows are the Wisconsin Diagnostic Breast Cancer data (W. Wolberg, W. Street and
O. Mangasarian; UCI, CC BY 4.0). The split into sites is made up.
"""

import csv
import gzip
import sys
from pathlib import Path

import numpy as np


def write(path, rows, delimiter=",", encoding="utf-8"):
    with path.open("w", newline="", encoding=encoding) as file:
        csv.writer(file, delimiter=delimiter).writerows(rows)


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    with gzip.open(Path(__file__).with_name("wdbc.csv.gz"), "rt") as file:
        header, *rows = csv.reader(file)
    generator = np.random.default_rng(0)
    rows = [rows[index] for index in generator.permutation(len(rows))]
    a, b, c, d = rows[:200], rows[200:350], rows[350:480], rows[480:]
    write(folder / "a.csv", [header, *a])
    decimal_commas = [[cell.replace(".", ",") for cell in row] for row in b]
    write(folder / "b.csv", [["Biopsies"], [], header, *decimal_commas], ";", "utf-8-sig")
    write(folder / "c.csv", [[cell.upper() for cell in row[::-1]] for row in (header, *c)])
    for row in d:
        row[generator.integers(len(header) - 1)] = "N/A"
    write(folder / "d.csv", [header, *d], "\t", "utf-16")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
