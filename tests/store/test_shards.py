import numpy as np
import pyarrow as pa
import pytest

from colpo_core.networks.descriptors import Pooled
from colpo_core.store.features import feature_ledger, keys_of, parts_of
from colpo_core.store.shards import ROWS_PER_VECTOR_GROUP, read_file, read_vectors
from colpo_core.store.workspace import open_workspace


@pytest.mark.parametrize(("rows", "width"), [(1, 1), (128, 2048), (2 * ROWS_PER_VECTOR_GROUP + 3, 200)])
def test_vectors_read_in_place_are_those_that_parquet_gives(tmp_path, rows, width):
    ledger = feature_ledger(open_workspace(tmp_path), "set")
    gap, gmp = np.random.default_rng(0).random((2, rows, width), np.float32)
    keys = keys_of(list(map(str, range(rows)))).append_column("has_cervix", pa.nulls(rows, pa.bool_()))
    [part] = parts_of(keys, [Pooled(gap, gmp, None)])
    in_pieces = pa.concat_tables([part.rows[: rows // 3], part.rows[rows // 3 :]])  # as compaction has them
    [file] = ledger.write([part._replace(rows=in_pieces)]).files
    assert {span.column for span in file.spans} == {"gap", "gmp"}
    for name, expected in {"gap": gap, "gmp": gmp}.items():
        np.testing.assert_array_equal(read_vectors(ledger.root, file, name), expected, strict=True)
        np.testing.assert_array_equal(np.stack(read_file(ledger.root, file)[name].to_numpy()), expected)
