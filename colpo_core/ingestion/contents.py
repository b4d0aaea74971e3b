"""Hash and inspect files in other processes, so that a photo that crashes its decoder costs only itself."""

import hashlib
import math
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import cv2
from joblib.externals import loky

from colpo_core.files import Location
from colpo_core.imaging.decode import BadImage
from colpo_core.imaging.inspection import Inspection, inspect
from colpo_core.progress import progress

BATCH = 8
FILES_PER_WORKER = 64  # fewer would not repay its start-up
MAX_WORKERS = 32
CRASHED = "the image crashed the decoder"
WORKER_ENVIRONMENT = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "PYTHONFAULTHANDLER": ""}

_seen: frozenset[str] = frozenset()  # in a worker


class Examined(NamedTuple):
    image_id: str | None = None
    inspection: Inspection | None = None  # None for content that was seen before
    problem: str | None = None


def examine(files: Sequence[Location], seen: frozenset[str]) -> dict[Location, Examined]:
    """Each file's identity and, unless that is among the `seen`, its inspection."""
    results: dict[Location, Examined] = {}
    if not files:
        return results
    waiting = deque(files[start : start + BATCH] for start in range(0, len(files), BATCH))
    workers = min(loky.cpu_count(), MAX_WORKERS, math.ceil(len(files) / FILES_PER_WORKER))
    with progress(len(files), "Reading") as bar:

        def keep(batch: Sequence[Location], found: list[Examined]) -> None:
            results.update(zip(batch, found, strict=True))
            bar.update(len(batch))

        while waiting:
            # Any file in flight may have ended the pool. Read alone, only the guilty one does it again.
            suspects = deque([file] for file in _until_crash(waiting, workers, 2 * workers, seen, keep))
            while suspects:
                for file in _until_crash(suspects, 1, 1, seen, keep):
                    keep([file], [Examined(problem=CRASHED)])
    return results


def _until_crash(
    waiting: deque[Any],
    workers: int,
    at_once: int,
    seen: frozenset[str],
    keep: Callable[[Sequence[Location], list[Examined]], None],
) -> list[Location]:
    """Work through the batches. If a process dies, return the files that were in flight."""
    running: dict[Any, Sequence[Location]] = {}
    with _pool(workers, seen) as pool:
        try:
            while waiting or running:
                while waiting and len(running) < at_once:
                    future = pool.submit(_examine_batch, waiting[0], inspect)
                    running[future] = waiting.popleft()
                for future in loky.wait(running, return_when=loky.FIRST_COMPLETED).done:
                    keep(running[future], future.result())
                    del running[future]
        except loky.BrokenProcessPool:
            pass
    return [file for batch in running.values() for file in batch]


@contextmanager
def _pool(workers: int, seen: frozenset[str]) -> Iterator[Any]:
    pool = loky.ProcessPoolExecutor(
        workers, initializer=_start_worker, initargs=(seen, os.getpid()), env=WORKER_ENVIRONMENT
    )
    try:
        pool.submit(os.getpid).result()  # a worker that cannot start is no photo's fault
        yield pool
    finally:
        pool.shutdown(kill_workers=True)


def _start_worker(seen: frozenset[str], parent: int) -> None:
    global _seen
    _seen = seen
    cv2.setNumThreads(1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Ctrl-C the parent ends the workers

    def follow_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    if os.name == "posix":
        threading.Thread(target=follow_parent, daemon=True).start()


def _examine_batch(files: Sequence[Location], look: Callable[[bytes], Inspection]) -> list[Examined]:
    return [_examine_file(file, look) for file in files]


def _examine_file(file: Location, look: Callable[[bytes], Inspection]) -> Examined:
    try:
        data = file.read()
    except OSError as error:
        return Examined(problem=f"the file cannot be read: {os.strerror(error.errno) if error.errno else error}")
    image_id = hashlib.sha256(data).hexdigest()
    try:
        return Examined(image_id, None if image_id in _seen else look(data))
    except BadImage as error:
        return Examined(image_id, problem=str(error))
