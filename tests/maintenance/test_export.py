import csv
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import colpo_core
from colpo_core.maintenance import export_matrix
from colpo_core.spreadsheet import as_text
from tests.store.generated import OTHER, TINY, add_dataset, add_vectors, cbf, filled, rows_of, vectors

FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t=1", "\r=1", "\uff1d1"]


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.setenv("COLPO_WORKSPACE", str(tmp_path / "workspace"))
    monkeypatch.chdir(tmp_path)
    return filled(tmp_path / "workspace")


def test_a_matrix_in_python():
    matrix = colpo_core.feature_matrix("clinic", where="cin = 'CIN2'")
    expected = cbf([2, 3, 6, 7, 10, 11])
    np.testing.assert_array_equal(matrix.to_numpy(), expected)
    np.testing.assert_array_equal(matrix.to_arrow()["features"].to_pylist(), expected)
    frame = matrix.to_pandas()
    np.testing.assert_array_equal(frame.filter(like="features_"), expected)
    assert (list(frame.patient), set(frame.cin)) == (["P1", "P1", "P3", "P3", "P5", "P5"], {"CIN2"})


def test_a_matrix_in_each_format_keeps_rows_and_vectors_together(workspace, colpo, monkeypatch):
    monkeypatch.setattr(export_matrix, "ROWS_READ", 5)
    monkeypatch.setattr(export_matrix, "ROWS_WRITTEN", 3)
    numbers = [11, 0, 7, 3, 3, 9, 1]  # not in the order of the files, and one photo twice
    add_dataset(workspace, "mixed", [row | {"path": f"{n}.jpg"} for n, row in enumerate(rows_of(numbers))])
    for name in ("m.parquet", "m.csv", "m.npy"):
        assert colpo("export", name, "--dataset", "mixed")["rows"] == 7
    np.testing.assert_array_equal(np.load("m.npy"), cbf(numbers), strict=True)
    np.testing.assert_array_equal(pq.read_table("m.parquet")["features"].to_pylist(), cbf(numbers))
    np.testing.assert_array_equal(pd.read_csv("m.csv").filter(like="features_"), cbf(numbers))
    for rows in (pd.read_csv("m.csv"), pd.read_csv("m.rows.csv"), pd.read_parquet("m.parquet")):
        assert list(rows.patient) == [f"P{n // 2}" for n in numbers]


def test_the_feature_set_is_never_guessed(workspace, colpo):
    add_vectors(workspace, range(4), feature_set=OTHER)
    assert colpo_core.feature_matrix("clinic").feature_sets == [TINY.id]
    assert "colpo extract" in colpo("export", "m.npy", "--dataset", "clinic", "--feature-set", "other", fails=True)
    add_vectors(workspace, range(12), feature_set=OTHER)
    assert f"{OTHER.id}, {TINY.id}" in colpo("export", "m.npy", "--dataset", "clinic", fails=True)
    both = colpo_core.feature_matrix("clinic", feature_sets=["tiny.seeded", OTHER.id], descriptor="last")
    np.testing.assert_array_equal(both.values, np.tile(vectors(range(12), 3), 2))


def test_a_query_in_each_format(colpo):
    query = "SELECT gap, i / 2 AS half FROM features, range(500) t(i) WHERE block = 2 ORDER BY i, gap"
    for name in ("q.PARQUET", "q.csv", "q.npy"):
        assert colpo("export", name, "--query", query)["rows"] == 6000
    expected = np.tile(vectors(range(12), 2), (500, 1))
    np.testing.assert_array_equal(np.load("q.npy"), np.c_[expected, np.arange(6000) // 12 / 2])
    np.testing.assert_array_equal(pq.read_table("q.PARQUET")["gap"].to_pylist(), expected)
    np.testing.assert_array_equal(list(map(json.loads, pd.read_csv("q.csv").gap)), expected)


def test_csv_holds_every_kind_of_value_and_no_rows(colpo):
    query = """SELECT MAP {'é': 0.5::DOUBLE} m, 'a'::BLOB b, NULL n, -1.5 d, true t, DATE '2020-01-02' w,
        '=x'::ENUM('=x') e, 1 e"""
    colpo("export", "q.csv", "--query", query)
    with Path("q.csv").open(encoding="utf-8") as file:
        assert list(csv.reader(file)) == [
            ["m", "b", "n", "d", "t", "w", "e", "e_"],
            ['{"é": 0.5}', "61", "", "-1.5", "true", "2020-01-02", "'=x", "1"],
        ]
    colpo("export", "none.csv", "--query", f"{query} WHERE false")
    assert pd.read_csv("none.csv").shape == (0, 8)


def test_formulas_stay_text_in_csv_alone(workspace, colpo):
    add_dataset(workspace, "odd", [row | {"cin": cell} for row, cell in zip(rows_of(range(8)), FORMULAS, strict=True)])
    query = """SELECT value AS "=head" FROM labels WHERE dataset = 'odd' ORDER BY path"""
    colpo("export", "q.csv", "--query", query)
    colpo("export", "m.csv", "--dataset", "odd")
    colpo("export", "m.parquet", "--dataset", "odd")
    assert list(pd.read_csv("q.csv")["'=head"]) == list(pd.read_csv("m.csv").cin) == [f"'{x}" for x in FORMULAS]
    assert list(pd.read_parquet("m.parquet").cin) == FORMULAS


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_numbers_are_no_formulas(number):
    assert as_text(str(number)) == str(number)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("kept.csv", "--query", "FROM images"), "--overwrite"),
        (("kept.npy", "--dataset", "clinic"), "kept.rows.csv exists"),
        (("q.xlsx", "--query", "FROM images"), ".parquet"),
        (("workspace/tables/images/dataset=clinic/q.parquet", "--query", "FROM images", "--overwrite"), "store"),
        (("link/q.parquet", "--query", "FROM images"), "store"),
        (("q.npy", "--query", "FROM images"), "numbers alone"),
        (("q.npy", "--query", "SELECT gap FROM features"), "one length"),
        (("q.npy", "--query", "SELECT cls FROM features"), "no null"),
        (("q.csv", "--query", "FROM images", "--where", "true"), "either"),
        (("q.csv",), "either"),
        (("q.csv", "--dataset", "clinic", "--descriptor", "best"), "cbf, last"),
        (("q.csv", "--dataset", "clinic", "--where", "false"), "No image"),
        (("q.csv", "--dataset", "clinic", "--feature-set", "vgg"), "colpo feature-sets"),
        (
            ("kept.csv", "--overwrite", "--query", "SELECT if(i < 3e5, i, error('late')) FROM range(400000) t(i)"),
            "late",
        ),
    ],
)
def test_a_refused_or_failed_export_changes_nothing(tmp_path, colpo, arguments, cause):
    for name in ("kept.csv", "kept.rows.csv"):
        (tmp_path / name).write_text("mine")
    (tmp_path / "link").symlink_to(tmp_path / "workspace/tables")
    before = {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}
    assert cause in colpo("export", *arguments, fails=True)
    assert {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")} == before
