"""Committing a run's rows of `explanations`, so that none is stored twice, whoever else is writing."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pandas as pd
import pyarrow as pa

from colpo_core.errors import UserError
from colpo_core.store.erasure import among
from colpo_core.store.ledger import Ledger, Part, Snapshot
from colpo_core.store.shards import Shard
from colpo_core.store.tables import EXPLANATIONS

KEY = ["dataset", "path", "method", "explained"]


class ExplanationsTable:
    def __init__(self, ledger: Ledger, dataset: str) -> None:
        self.ledger, self.here = ledger, among("dataset", [dataset])
        self.known, self.keys = Snapshot(), set[tuple[Any, ...]]()

    def read(self) -> pd.DataFrame:
        return self.ledger.consistently(lambda now: self.ledger.rows(now, EXPLANATIONS)).filter(self.here).to_pandas()

    def drop(self, paths: Collection[str]) -> None:
        def restated(base: Snapshot) -> tuple[list[Shard], dict[str, Any] | None]:
            rows = self.ledger.rows(base, EXPLANATIONS).filter(~(self.here & among("path", paths)))
            others = [replace(s, files=tuple(f for f in s.files if f.table != EXPLANATIONS.name)) for s in base.shards]
            return [*(s for s in others if s.files), self.ledger.write([Part(EXPLANATIONS, rows)])], base.about

        if paths:
            self.ledger.revise(restated)

    def add(self, rows: list[dict[str, Any]]) -> None:
        """A shard that loses the race for a commit is left for `Ledger.sweep`."""
        while True:
            self.known = self.ledger.consistently(self._learn, self.ledger.catch_up(self.known))
            if self.known.about is None:
                raise UserError(f"The run {self.ledger.value} has been deleted. Explain another model.")
            if not (new := [row for row in rows if tuple(row[name] for name in KEY) not in self.keys]):
                return
            with suppress(FileNotFoundError):  # another job's commit deleted the file before it was complete
                if self.ledger.add(self.known, self.ledger.write([Part(EXPLANATIONS, EXPLANATIONS.of(new))])):
                    return

    def _learn(self, now: Snapshot) -> Snapshot:
        """Read the keys of the shards that are new since the last look."""
        restated = now.fence != self.known.fence
        unread = replace(now, shards=now.shards[0 if restated else len(self.known.shards) :])
        keys: pa.Table = self.ledger.rows(unread, EXPLANATIONS, KEY)
        if restated:
            self.keys.clear()
        self.keys.update(zip(*(keys[name].to_pylist() for name in KEY), strict=True))
        return now
