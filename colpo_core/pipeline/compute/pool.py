"""Rows handed out in batches to Ray actors, which may come, go and crash."""

from __future__ import annotations

import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

import pyarrow as pa
import ray
from ray.exceptions import RayActorError, RayTaskError

from colpo_core.errors import UserError
from colpo_core.pipeline.compute import cluster
from colpo_core.pipeline.compute.placement import Placement, assigned_device, current_placement
from colpo_core.progress import progress, say

R = TypeVar("R", covariant=True)
Row = dict[str, Any]

MOST_ATTEMPTS = 6  # at one batch, and at starting a worker
STRIKES = 2  # deaths on one row that convict it; one may be chance
PATIENCE = 30  # seconds without a worker before the user is told


class Worker(Protocol[R]):
    def work(self, rows: list[Row], again: bool) -> R:
        """`again` says that an earlier attempt at these rows may have got partway, or all the way."""

    def probe(self, row: Row) -> None:
        """Do just the part of the work on one row that might kill the process."""


@dataclass(frozen=True)
class Outcome(Generic[R]):
    rows: list[Row]
    result: R | None  # None for a row that kills its worker


def run_on_actors(
    start: Callable[[str, int], Worker[R]],
    rows: pa.Table,
    doing: str,
    batch: Callable[[Placement], tuple[int, int]],
    use_gpus: bool = True,
) -> Iterator[Outcome[R]]:
    """Outcomes as they come. `start` makes a worker from its device and thread count.

    `batch` gives the fewest rows that are worth a worker, and the most that one takes at a time.
    """
    cluster.connect()
    pool = _Pool(ray.put(start), rows, batch, use_gpus)
    try:
        with progress(len(rows), doing) as bar:
            while pool.busy:
                for outcome in pool.step():
                    bar.update(len(outcome.rows))
                    yield outcome
    except RayTaskError as error:
        raise cluster.worded(error) from None
    finally:
        pool.release()  # actors that hold every CPU would starve what comes next


class _Host:
    def start(self, start: Callable[[str, int], Worker[Any]], threads: int) -> None:
        cluster.enter_worker()
        self.worker = start(assigned_device(), threads)

    def work(self, rows: list[Row], again: bool) -> Any:
        return self.worker.work(rows, again)

    def probe(self, row: Row) -> None:
        self.worker.probe(row)


@dataclass
class _Batch:
    rows: list[Row]
    attempts: int = 0
    suspects: int = 0  # after a crash: how many rows, from the first, are still to be probed
    strikes: int = 0


class _Pool:
    def __init__(
        self, start: Any, rows: pa.Table, batch: Callable[[Placement], tuple[int, int]], use_gpus: bool
    ) -> None:
        self.start, self.rows, self.batch, self.use_gpus = start, rows, batch, use_gpus
        self.placement = current_placement(use_gpus)
        self.handed_out = self.failed_starts = 0
        self.waiting: deque[_Batch] = deque()
        self.shapes: dict[Any, tuple[int, int]] = {}  # every actor's CPUs and GPUs
        self.idle: list[Any] = []
        self.calls: dict[Any, tuple[Any, _Batch | None]] = {}  # no batch: the actor is starting
        self.surveyed = self.heard = time.monotonic()

    @property
    def busy(self) -> bool:
        in_flight = any(batch for _, batch in self.calls.values())
        return bool(self.handed_out < len(self.rows) or self.waiting or in_flight)

    def step(self) -> Iterator[Outcome[Any]]:
        self._hire()
        while self.idle and (batch := self._next_batch()):
            actor = self.idle.pop()
            if batch.suspects:
                call = actor.probe.remote(batch.rows[batch.suspects - 1])
            else:
                call = actor.work.remote(batch.rows, batch.attempts > 0)
            self.calls[call] = actor, batch
        for call in ray.wait(list(self.calls), timeout=1)[0]:
            actor, batch = self.calls[call]
            try:
                result = ray.get(call)
            except (RayActorError, ray.exceptions.OutOfMemoryError) as error:
                self._dismiss(actor)
                yield from self._lost(batch, error)
            else:
                self.idle.append(actor)
                self.heard, self.failed_starts = time.monotonic(), 0
                if batch and batch.suspects:
                    batch.suspects, batch.strikes = batch.suspects - 1, 0
                    self.waiting.appendleft(batch)
                elif batch:
                    yield Outcome(batch.rows, result)
            del self.calls[call]

    def release(self) -> None:
        for actor in self.shapes:
            ray.kill(actor)

    def _hire(self) -> None:
        """Actors that find no room stay pending, which is what asks the autoscaler for nodes."""
        now = time.monotonic()
        if now - self.surveyed > 1:
            self.placement, self.surveyed = current_placement(self.use_gpus), now
        self._dismiss_misfits()
        working = sum(1 for _, batch in self.calls.values() if batch)
        if not working and not self.idle and now - self.heard > PATIENCE:
            say(f"Waiting for a free {'GPU' if self.placement.gpus else 'CPU'} in the cluster.")
            self.heard = now
        fewest, _ = self.batch(self.placement)
        useful = working + len(self.waiting) + math.ceil((len(self.rows) - self.handed_out) / fewest)
        for _ in range(min(self.placement.workers, useful) - len(self.idle) - len(self.calls)):
            actor = _HOST.options(num_cpus=self.placement.cpus, num_gpus=self.placement.gpus).remote()
            self.calls[actor.start.remote(self.start, self.placement.cpus)] = actor, None
            self.shapes[actor] = self.placement.cpus, self.placement.gpus

    def _dismiss_misfits(self) -> None:
        """When the first GPU joins or the last one leaves, actors of the old kind would block the new for ever."""
        misfits = {actor for actor, shape in self.shapes.items() if shape != (self.placement.cpus, self.placement.gpus)}
        misfits -= {actor for actor, batch in self.calls.values() if batch}
        for actor in misfits:
            self._dismiss(actor)
        self.idle = [actor for actor in self.idle if actor not in misfits]
        self.calls = {call: held for call, held in self.calls.items() if held[0] not in misfits}

    def _dismiss(self, actor: Any) -> None:
        ray.kill(actor)
        del self.shapes[actor]

    def _next_batch(self) -> _Batch | None:
        if self.waiting:
            return self.waiting.popleft()
        # Batches shrink towards the end, so that the workers finish together. They shrink in whole steps,
        # since a network's kernels are built anew for every odd size.
        fewest, most = self.batch(self.placement)
        share = (len(self.rows) - self.handed_out) // (2 * self.placement.workers)
        rows = self.rows.slice(self.handed_out, min(most, max(fewest, share - share % fewest))).to_pylist()
        self.handed_out += len(rows)
        return _Batch(rows) if rows else None

    def _lost(self, batch: _Batch | None, error: Exception) -> Iterator[Outcome[Any]]:
        if batch is None:
            self.failed_starts += 1
        elif not batch.suspects:
            # A first death is most often a lost node, and not worth a search through the rows.
            batch.attempts, batch.suspects = batch.attempts + 1, len(batch.rows) if batch.attempts else 0
        elif (strikes := batch.strikes + 1) < STRIKES:
            batch.strikes = strikes
        else:
            batch.suspects, batch.strikes = batch.suspects - 1, 0
            yield Outcome([batch.rows.pop(batch.suspects)], None)
        if self.failed_starts >= MOST_ATTEMPTS * self.placement.workers or (batch and batch.attempts >= MOST_ATTEMPTS):
            raise UserError(
                "Workers keep dying, and no image is to blame. Most often they lack memory, or packages that "
                f"the driver has. What is finished is stored. Ray says:\n{error}"
            )
        if batch and batch.rows:
            self.waiting.append(batch)


_HOST: Any = ray.remote(_Host)
