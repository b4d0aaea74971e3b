"""A pool of Ray actors, which may come, go and crash."""

from __future__ import annotations

import math
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import ray
from ray.exceptions import ActorUnschedulableError, OutOfMemoryError, RayActorError, RayTaskError

from colpo_core.errors import UserError
from colpo_core.pipeline.compute import cluster
from colpo_core.pipeline.compute.crashes import CrashLog
from colpo_core.pipeline.compute.placement import assigned_device, current_placement
from colpo_core.pipeline.compute.room import RoomCheck
from colpo_core.pipeline.compute.work import BatchSizes, Outcome, Row, Rows, Worker
from colpo_core.progress import say

R = TypeVar("R")

MOST_ATTEMPTS = 6  # at one batch, and at starting a worker
STRIKES = 2  # crashes on one row alone that put the blame on it; one may be chance
MOST_BLAMED = 3  # while no row has gone well: beyond that, the fault is the installation's
PATIENCE = 30  # seconds without a worker before the user is told


def on_actors(
    start: Callable[[str, int], Worker[R]], rows: Rows, batch: BatchSizes, use_gpus: bool
) -> Generator[Outcome[R]]:
    cluster.connect()
    pool = _Pool(ray.put(start), rows, batch, use_gpus)
    try:
        while pool.busy:
            yield from pool.step()
    except (RayTaskError, ActorUnschedulableError) as error:
        raise cluster.worded(error) from None
    finally:
        pool.release()  # actors that hold every CPU would starve what comes next


class _Host:
    def start(self, start: Callable[[str, int], Worker[Any]], threads: int) -> CrashLog:
        cluster.enter_worker()
        self.worker = start(assigned_device(), threads)
        return CrashLog.start()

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
    def __init__(self, start: Any, rows: Rows, batch: BatchSizes, use_gpus: bool) -> None:
        self.start, self.rows, self.batch, self.use_gpus = start, rows, batch, use_gpus
        self.placement = current_placement(use_gpus)
        self.handed_out = self.failed_starts = self.blamed = self.went_well = 0
        self.room, self.crash_logs = RoomCheck(), dict[Any, CrashLog]()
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
        self._start_actors()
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
            except (RayActorError, OutOfMemoryError) as error:
                crashed = batch is not None and self.crash_logs[actor].shows_crash()
                self._stop(actor)
                yield from self._lost(batch, crashed, error)
            else:
                self.idle.append(actor)
                self.heard, self.failed_starts = time.monotonic(), 0
                self.went_well += batch is not None
                if batch is None:
                    self.crash_logs[actor] = result
                elif batch.suspects:
                    batch.suspects, batch.strikes = batch.suspects - 1, 0
                    self.waiting.appendleft(batch)
                else:
                    yield Outcome(batch.rows, result)
            del self.calls[call]

    def release(self) -> None:
        for actor in self.shapes:
            ray.kill(actor)

    def _start_actors(self) -> None:
        """Actors that find no room stay pending, which is what asks the autoscaler for nodes."""
        now = time.monotonic()
        if now - self.surveyed > 1:
            self.placement, self.surveyed = current_placement(self.use_gpus), now
            self.room.check({"CPU": self.placement.cpus, "GPU": self.placement.gpus})
        self._stop_stale_actors()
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

    def _stop_stale_actors(self) -> None:
        """When the first GPU joins or the last one leaves, actors of the old kind would block the new for ever."""
        stale = {actor for actor, shape in self.shapes.items() if shape != (self.placement.cpus, self.placement.gpus)}
        stale -= {actor for actor, batch in self.calls.values() if batch}
        for actor in stale:
            self._stop(actor)
        self.idle = [actor for actor in self.idle if actor not in stale]
        self.calls = {call: held for call, held in self.calls.items() if held[0] not in stale}

    def _stop(self, actor: Any) -> None:
        ray.kill(actor)
        del self.shapes[actor]

    def _next_batch(self) -> _Batch | None:
        if self.waiting:
            return self.waiting.popleft()
        # Batches shrink towards the end, so that the workers finish together. They shrink in whole steps,
        # since a network's kernels are built anew for every odd size.
        fewest, most = self.batch(self.placement)
        share = (len(self.rows) - self.handed_out) // (2 * self.placement.workers - 1)
        rows = self.rows.slice(self.handed_out, min(most, max(fewest, share - share % fewest))).to_pylist()
        self.handed_out += len(rows)
        return _Batch(rows) if rows else None

    def _lost(self, batch: _Batch | None, crashed: bool, error: Exception) -> Iterator[Outcome[Any]]:
        """Only a crash starts a search through the rows. A worker that was killed says nothing about them."""
        if batch is None:
            self.failed_starts += 1
        elif not (crashed and batch.suspects):
            batch.attempts, batch.suspects = batch.attempts + 1, len(batch.rows) if crashed else batch.suspects
        elif (strikes := batch.strikes + 1) < STRIKES:
            batch.strikes = strikes
        else:
            batch.suspects, batch.strikes, self.blamed = batch.suspects - 1, 0, self.blamed + 1
            if self.blamed > MOST_BLAMED and not self.went_well:
                raise UserError(
                    "Workers crash on every image, so none was rejected. Install colpo's dependencies again."
                )
            yield Outcome([batch.rows.pop(batch.suspects)], None)
        if self.failed_starts >= MOST_ATTEMPTS * self.placement.workers or (batch and batch.attempts >= MOST_ATTEMPTS):
            raise UserError(
                "Workers keep dying, and no image is to blame. Most often they lack memory, or packages that "
                f"the driver has. What is finished is stored: run the command again. Ray says:\n{error}"
            )
        if batch and batch.rows:
            self.waiting.append(batch)


_HOST: Any = ray.remote(_Host)
