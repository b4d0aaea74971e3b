from contextlib import ExitStack, closing

import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from colpo_core.cohorts.photos import Photos
from colpo_core.pipeline.extraction import plan
from colpo_core.store.spool import Spool
from colpo_core.store.workspace import open_workspace
from tests.store.generated import OTHER, TINY, add_dataset, add_vectors, image_id, rows_of


def test_a_plan_made_in_buckets_has_each_missing_vector_once(tmp_path, monkeypatch):
    monkeypatch.setattr(plan, "ROWS_PER_BUCKET", 2)
    workspace, rows = open_workspace(tmp_path), [*rows_of(range(40)), {"path": "copy.jpg", "image_id": image_id(39)}]
    add_dataset(workspace, "clinic", rows)
    add_vectors(workspace, range(30), each=30)
    add_vectors(workspace, range(5, 35), each=30, feature_set=OTHER)
    with ExitStack() as cleanup:
        made, images = plan.plan_dataset(Photos(workspace, "clinic", None), [TINY, OTHER], cleanup)
        work = made.work.slice(0, 99).to_pylist()
    assert (images, made.vectors, len(work), list(made.sets)) == (41, 20, 15, [TINY, OTHER])
    expected = {image_id(n): [0] * (n >= 30) + [1] * (not 5 <= n < 35) for n in (*range(5), *range(30, 40))}
    assert {row["image_id"]: row["sets"] for row in work} == expected
    assert [row["paths"] for row in work if row["image_id"] == image_id(39)] == [["P19/039.jpg", "copy.jpg"]]


@given(st.lists(st.integers(0, 5000), max_size=4), st.integers(0, 9000), st.integers(1, 9000))
def test_a_spool_is_sliced_as_a_table_is(sizes, offset, length):
    tables = [pa.table({"n": pa.array(range(size), pa.int64())}) for size in (*sizes, 1)]
    with closing(Spool()) as spool:
        for table in tables:
            spool.append(table)
        assert spool.slice(offset, length) == pa.concat_tables(tables).slice(offset, length)
