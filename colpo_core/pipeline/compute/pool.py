"""Rows handed to workers in batches: to Ray actors, or for a small job to one worker in the driver."""

from __future__ import annotations

import hashlib
import os
import tempfile
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import TypeVar

import psutil

from colpo_core.machine import usable_cores
from colpo_core.pipeline.compute import driver
from colpo_core.pipeline.compute.placement import Placement, current_placement
from colpo_core.pipeline.compute.work import BatchSizes, Rows, Worker
from colpo_core.pipeline.compute.work import Outcome as Outcome
from colpo_core.pipeline.compute.work import Row as Row
from colpo_core.progress import progress

R = TypeVar("R")

SECONDS_PER_PHOTO = 0.2  # on one core: decoding, and one pass through a network or two
GPU_SPEEDUP = 20  # at the least, over one core


def run_on_actors(
    start: Callable[[str, int], Worker[R]],
    rows: Rows,
    doing: str,
    batch: BatchSizes,
    use_gpus: bool = True,
    seconds_per_row: float = SECONDS_PER_PHOTO,
) -> Iterator[Outcome[R]]:
    """Outcomes as they come. `start` makes a worker from its device and thread count.

    `batch` gives the fewest rows that are worth a worker, and the most that one takes at a time.
    `seconds_per_row` is a rough estimate for one CPU core. It decides whether Ray is worth starting.
    """
    if not len(rows):
        return
    placement = current_placement(use_gpus)
    seconds = len(rows) * seconds_per_row / (GPU_SPEEDUP if placement.gpus else 1)
    note = _crash_note(doing, rows) if driver.runs_in_driver(seconds) else None
    if note and not _driver_died(note):
        fewest, most = batch(Placement(usable_cores(), placement.gpus, 1))
        outcomes = _in_driver(start, rows, min(most, 8 * fewest), use_gpus, note)  # so that the bar moves
    else:
        from colpo_core.pipeline.compute.actors import on_actors

        outcomes = on_actors(start, rows, batch, use_gpus)
    with closing(outcomes), progress(len(rows), doing) as bar:
        for outcome in outcomes:
            bar.update(len(outcome.rows))
            yield outcome
    if note:
        _remove(note)


def _in_driver(
    start: Callable[[str, int], Worker[R]], rows: Rows, size: int, use_gpus: bool, note: Path
) -> Generator[Outcome[R]]:
    with suppress(OSError), note.open("x") as file:
        file.write(str(os.getpid()))
    try:
        with driver.as_worker(use_gpus) as share:
            worker = start(*share)
            for first in range(0, len(rows), size):
                taken = rows.slice(first, size).to_pylist()
                yield Outcome(taken, worker.work(taken, False))
    finally:
        _remove(note)


def _crash_note(doing: str, rows: Rows) -> Path:
    """A file that is left behind if the driver dies at this work, so that the next attempt uses actors.

    That is rare, since ingest has decoded the same bytes. The last row names it: a resumed job still has that one.
    """
    digest = hashlib.sha256(repr((doing, rows.slice(len(rows) - 1, 1).to_pylist())).encode()).hexdigest()
    return Path(tempfile.gettempdir(), f"colpo-{digest[:16]}.pid")


def _driver_died(note: Path) -> bool:
    with suppress(OSError, ValueError):
        pid = int(note.read_text())
        return pid == os.getpid() or not psutil.pid_exists(pid)  # in a container, each attempt has the same id
    return False


def _remove(note: Path) -> None:
    with suppress(OSError):
        note.unlink()
