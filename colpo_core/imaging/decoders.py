"""Processes that decode for a worker, so that its interpreter's lock stays free for the GPU. Linux only."""

import math
import os
import pickle
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any, TypeVar

import numpy as np
from joblib.externals import loky

from colpo_core.processes import process_pool

T = TypeVar("T")
R = TypeVar("R")

_FEWEST, _MOST = 8, 32  # items in a task: handing one over takes about half a millisecond
_IDLE_SECONDS = 60


class DecoderProcesses:
    """Pixels travel in files that exist only in memory. A pipe would take them in pieces, each waiting for the lock."""

    def __init__(self, count: int) -> None:
        self.count, self._replacing = count, threading.Lock()
        self._pool = process_pool(count, idle_seconds=_IDLE_SECONDS)

    def map(self, function: Callable[[T], R], items: Sequence[T] | np.ndarray) -> list[R]:
        """If a process dies, the caller does the work itself. So a photo that crashes the decoder is still found."""
        pool, size = self._pool, min(_MOST, max(_FEWEST, math.ceil(len(items) / self.count)))
        try:
            with ExitStack() as files:
                tasks = []
                for start in range(0, len(items), size):
                    file = files.enter_context(os.fdopen(os.memfd_create("colpo"), "r+b", buffering=0))
                    _store((function, items[start : start + size]), file)
                    tasks.append((file, pool.submit(_work, Path(f"/proc/{os.getpid()}/fd/{file.fileno()}"))))
                # No task may outlive its file, whose number the next file would get.
                files.callback(loky.wait, [task for _, task in tasks])
                return [result for file, task in tasks for result in task.result() or _load(file)]
        except loky.BrokenProcessPool:
            with self._replacing:
                if self._pool is pool:
                    self._pool = process_pool(self.count, idle_seconds=_IDLE_SECONDS)
            return list(map(function, items))


def _work(path: Path) -> None:
    with path.open("r+b", buffering=0) as file:
        function, items = _load(file)
        _store(list(map(function, items)), file)


def _store(value: object, file: IO[bytes]) -> None:
    file.seek(0)
    pickle.dump(value, file, protocol=5)


def _load(file: IO[bytes]) -> Any:
    file.seek(0)
    return pickle.load(file)
