"""Hash and inspect files in other processes, so that a photo that crashes its decoder costs only itself.

Only a file's own content rejects it. A storage error, a lack of memory or a process that was killed from
outside is a passing failure, and the file is tried again.
"""

import hashlib
import math
import os
import re
import signal
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import cv2
from joblib.externals import loky

from colpo_core.files import Location
from colpo_core.imaging.decode import BadImage
from colpo_core.imaging.inspection import Inspection, inspect
from colpo_core.machine import usable_cores, usable_memory
from colpo_core.processes import process_pool
from colpo_core.progress import progress

BATCH = 8
FILES_PER_WORKER = 64  # fewer would not repay its start-up
MAX_WORKERS = 32
WORKER_BYTES = 400 * 2**20
MAX_CPU_SECONDS = 120  # for one file
PAUSES = (1, 4)  # seconds before each further attempt
MAX_KILLS = 5  # in a row, with no file read between them; then the attempt ends
CRASHED = "the image crashed the decoder"
TOO_SLOW = f"the image takes over {MAX_CPU_SECONDS} seconds to decode"
KILLED = "its process was killed, perhaps for lack of memory"

_seen: frozenset[str] = frozenset()  # in a worker


class Examined(NamedTuple):
    image_id: str | None = None
    inspection: Inspection | None = None  # None for content that was seen before
    problem: str | None = None
    passing: bool = False  # the problem is not the file's


Keep = Callable[[Sequence[Location], list[Examined]], None]


def examine(files: Sequence[Location], seen: frozenset[str]) -> dict[Location, Examined]:
    """Each file's identity and, unless that is among the `seen`, its inspection."""
    results = dict.fromkeys(files, Examined(problem=KILLED, passing=True))
    if not files:
        return results
    workers = min(
        usable_cores(), usable_memory() // WORKER_BYTES, MAX_WORKERS, math.ceil(len(files) / FILES_PER_WORKER)
    )
    with progress(len(files), "Reading") as bar:

        def keep(batch: Sequence[Location], found: list[Examined]) -> None:
            results.update(zip(batch, found, strict=True))
            bar.update(sum(not each.passing for each in found))

        for attempt, pause in enumerate((0, *PAUSES)):
            if unread := [file for file in files if results[file].passing]:
                time.sleep(pause)
                _attempt(unread, 1 if attempt else max(workers, 1), seen, keep)
    return results


def _attempt(files: Sequence[Location], workers: int, seen: frozenset[str], keep: Keep) -> None:
    waiting = deque(files[start : start + BATCH] for start in range(0, len(files), BATCH))
    suspects: deque[Sequence[Location]] = deque()
    kills = 0

    def kept(batch: Sequence[Location], found: list[Examined]) -> None:
        nonlocal kills
        kills = 0
        keep(batch, found)

    while (waiting or suspects) and kills < MAX_KILLS:
        if suspects:
            lost, cause = _until_death(suspects, 1, 1, seen, kept)
            if lost and cause != KILLED:
                kept(lost, [Examined(problem=cause)])
        else:
            # Any file in flight may have ended the pool. Read alone, only the guilty one does it again.
            lost, cause = _until_death(waiting, workers, 2 * workers, seen, kept)
            suspects.extend([file] for file in lost)
        if cause == KILLED:
            kills, workers = kills + 1, max(workers // 2, 1)


def _until_death(
    waiting: deque[Any], workers: int, at_once: int, seen: frozenset[str], keep: Keep
) -> tuple[list[Location], str | None]:
    """Work through the batches. If a process dies, return the files that were in flight, and the cause."""
    running: dict[Any, Sequence[Location]] = {}
    try:
        with _pool(workers, seen) as pool:
            while waiting or running:
                while waiting and len(running) < at_once:
                    future = pool.submit(_examine_batch, waiting[0], inspect)
                    running[future] = waiting.popleft()
                for future in loky.wait(running, return_when=loky.FIRST_COMPLETED).done:
                    keep(running[future], future.result())
                    del running[future]
    except loky.BrokenProcessPool as error:
        # loky gives the exit signals in its message alone. A death with no file in flight is no file's fault.
        from_outside = not running or re.search(r"SIG(KILL|TERM|HUP)|\{\}", str(error))
        cause = KILLED if from_outside else TOO_SLOW if "SIGVTALRM" in str(error) else CRASHED
        return [file for batch in running.values() for file in batch], cause
    return [], None


@contextmanager
def _pool(workers: int, seen: frozenset[str]) -> Iterator[Any]:
    pool = process_pool(workers, partial(_start_worker, seen))
    try:
        pool.submit(os.getpid).result()  # a worker that cannot start is no photo's fault
        yield pool
    finally:
        pool.shutdown(kill_workers=True)


def _start_worker(seen: frozenset[str]) -> None:
    global _seen
    _seen = seen


def _examine_batch(files: Sequence[Location], look: Callable[[bytes], Inspection]) -> list[Examined]:
    return [_examine_file(file, look) for file in files]


def _examine_file(file: Location, look: Callable[[bytes], Inspection]) -> Examined:
    try:
        data = file.read()
        image_id = hashlib.sha256(data).hexdigest()
        with _cpu_limit():
            return Examined(image_id, None if image_id in _seen else look(data))
    except BadImage as error:
        return Examined(image_id, problem=str(error))
    except OSError as error:
        problem = f"the file cannot be read: {os.strerror(error.errno) if error.errno else error}"
        return Examined(problem=problem, passing=not isinstance(error, FileNotFoundError | PermissionError))
    except (MemoryError, cv2.error) as error:
        if isinstance(error, cv2.error) and error.code != cv2.Error.StsNoMem:
            raise
        return Examined(problem="there was not enough memory to decode it", passing=True)


@contextmanager
def _cpu_limit() -> Iterator[None]:
    """End the process if a decoder never returns. CPU time, unlike the clock, does not depend on the load."""
    if os.name != "posix":
        yield
        return
    signal.setitimer(signal.ITIMER_VIRTUAL, MAX_CPU_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
