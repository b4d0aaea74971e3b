"""What a pool's workers are given, and what they give back."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

import pyarrow as pa

from colpo_core.pipeline.compute.placement import Placement

R = TypeVar("R", covariant=True)
Row = dict[str, Any]
BatchSizes = Callable[[Placement], tuple[int, int]]


class Rows(Protocol):
    """An Arrow table, or something that reads its rows from a file as they are asked for."""

    def __len__(self) -> int: ...

    def slice(self, offset: int, length: int) -> pa.Table: ...


class Worker(Protocol[R]):
    def work(self, rows: list[Row], again: bool) -> R:
        """`again` says that an earlier attempt at these rows may have got partway, or all the way."""

    def probe(self, row: Row) -> None:
        """Do just the part of the work on one row that its file might crash: reading and decoding."""


@dataclass(frozen=True)
class Outcome(Generic[R]):
    rows: list[Row]
    result: R | None  # None for a row that crashes its worker
