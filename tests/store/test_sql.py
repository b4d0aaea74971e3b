import json
import subprocess
import sys

import pytest

from colpo_core.store.sql import VIEWS
from colpo_core.store.tables import TABLES
from tests.store import generated


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sql")
    generated.filled(folder / "workspace")
    (folder / "private.csv").write_text("a\nconfidential\n")
    return folder


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize(
    "query",
    [
        "COPY images TO '{folder}/out.csv'",
        "COPY (SELECT 1) TO '{table}'",
        "EXPLAIN ANALYZE COPY images TO '{folder}/out.csv'",
        "SELECT 1; COPY images TO '{folder}/out.csv'; SELECT 1",
        "ATTACH '{folder}/new.db'",
        "EXPORT DATABASE '{folder}/dump'",
        "SET enable_external_access = true",
        "SET enable_external_access = true; SELECT * FROM '{folder}/private.csv'",
        "INSTALL '{folder}/none.duckdb_extension'",
        "LOAD '{folder}/none.duckdb_extension'",
        "COPY (PIVOT labels ON value) TO '{folder}/out.csv'",
        "DELETE FROM images",
        "DROP VIEW images",
        "CREATE TABLE t AS SELECT 1",
        "CREATE TABLE t AS FROM '{folder}/private.csv'; FROM t",
        "SELECT * FROM '{folder}/private.csv'",
        "SELECT * FROM read_text('{folder}/private.csv')",
        "SELECT * FROM read_parquet('{table}')",
        "SELECT * FROM glob('{folder}/*')",
        "",
    ],
)
def test_sql_touches_no_file(folder, colpo, query):
    before, table = contents(folder), next(folder.glob("workspace/tables/images/*/*.parquet"))
    message = colpo("sql", query.format(folder=folder, table=table), "--workspace", folder / "workspace", fails=True)
    assert "confidential" not in message
    assert contents(folder) == before


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("PIVOT labels ON value USING count(*) GROUP BY dataset", [{"dataset": "clinic", "CIN1": 6, "CIN2": 6}]),
        ("SELECT column_name FROM (DESCRIBE rejected) LIMIT 1", [{"column_name": "dataset"}]),
        ('from "IMAGES" select count(*) n; -- all', [{"n": 12}]),
        ("SELECT sum(block) AS a, 1.5 AS a FROM features", [{"a": 72, "a_": 1.5}]),
        ("SELECT count(*) AS n FROM duplicates", [{"n": 4}]),
        ("SELECT path FROM images WHERE false", []),
    ],
)
def test_queries(folder, colpo, query, expected):
    assert colpo("sql", query, "--workspace", folder / "workspace") == expected


def test_an_empty_workspace_has_every_table_and_stays_empty(tmp_path, colpo):
    workspace = ("--workspace", tmp_path / "none")
    assert {row["name"] for row in colpo("sql", "SHOW TABLES", *workspace)} == {*TABLES, *VIEWS}
    for name, table in TABLES.items():
        assert [row["column_name"] for row in colpo("sql", f"DESCRIBE {name}", *workspace)] == table.schema.names
        assert colpo("sql", f"FROM {name}", *workspace) == []
    assert colpo("datasets", *workspace) == colpo("feature-sets", *workspace) == colpo("compact", *workspace) == []
    assert not (tmp_path / "none").exists()


@pytest.mark.parametrize(
    ("query", "cause"),
    [("FROM imgs", "The tables are"), ("SELEC 1", "syntax"), ("SELECT path::INT FROM images", "Conversion")],
)
def test_a_wrong_query_gets_its_cause(folder, colpo, query, cause):
    assert cause in colpo("sql", query, "--workspace", folder / "workspace", fails=True)


def test_a_query_imports_nothing_heavy(folder):
    command = [sys.executable, "-X", "importtime", "-m", "colpo_core", "sql", "SELECT count(*) AS n FROM images"]
    done = subprocess.run([*command, "--json", "--workspace", folder / "workspace"], capture_output=True, text=True)
    assert json.loads(done.stdout) == [{"n": 12}]
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert not imported & {"pandas.core.api", "torch", "ray", "mlflow", "cv2", "boto3"}
