"""SQL over a workspace."""

import pyarrow as pa

from colpo_core.store import sql as store
from colpo_core.store.workspace import WorkspaceLike, open_workspace


def sql(query: str, *, most_bytes: float | None = None, workspace: WorkspaceLike = None) -> pa.Table:
    """The result of one read-only query. `.to_pandas()` and `.to_pylist()` convert it.

    A result larger than `most_bytes`, by default a quarter of the memory, is refused.
    """
    return store.query(open_workspace(workspace), query, most_bytes=most_bytes)
