"""docs/sql.md, against a trained workspace."""

import re
from pathlib import Path

import numpy as np
import pytest

import colpo_core
from colpo_core.store.sql import VIEWS
from colpo_core.store.tables import TABLES

PAGE = (Path(__file__).parents[2] / "docs/sql.md").read_text(encoding="utf-8")
EXAMPLES = re.findall(r"```sql\n(.*?)```", PAGE, re.DOTALL)


def test_every_table_is_listed_with_columns_that_it_has(tmp_path):
    listed = dict(re.findall(r"^\| `(\w+)` \|.*\| (`.*`) \|$", PAGE, re.MULTILINE))
    assert set(listed) == {*TABLES, *VIEWS}
    for table, columns in listed.items():
        assert set(re.findall(r"\w+", columns)) <= set(colpo_core.sql(f"FROM {table}", workspace=tmp_path).column_names)


@pytest.mark.parametrize("query", EXAMPLES, ids=range(len(EXAMPLES)))
def test_an_example_gives_rows(trained, colpo, query):
    rows = colpo("sql", query, "--workspace", trained[0])
    assert bool(rows) == ("duplicates" not in query)  # the generated photos have none


def test_the_neighbours_are_the_nearest(trained):
    [query] = (one for one in EXAMPLES if "cosine" in one)
    matrix = colpo_core.feature_matrix("clinic", descriptor="last", workspace=trained[0])
    unit, patients = matrix.values / np.linalg.norm(matrix.values, axis=1)[:, None], np.array(matrix.rows["patient"])
    expected = np.sort(unit[patients != patients[0]] @ unit[0])[::-1][:5]
    np.testing.assert_allclose(colpo_core.sql(query, workspace=trained[0])["similarity"], expected, atol=1e-5)
