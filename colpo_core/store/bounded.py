"""Running DuckDB so that Ctrl-C ends a query, and no query takes the machine's memory or disk."""

import shutil
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any

import duckdb
import psutil

from colpo_core.errors import UserError
from colpo_core.machine import usable_memory

WORKING_SHARE = 0.25  # of the memory, for DuckDB's joins and sorts. Past it they go to disk.
MOST_SHARE = 0.5  # for the whole query: long lists and texts are outside DuckDB's own limit
MOST_SPILLED = 0.5  # of the temporary folder's free space


def limits(spill: str) -> dict[str, Any]:
    """DuckDB's settings, for a query that may use the folder `spill`."""
    return {
        "temp_directory": spill,
        "memory_limit": f"{int(WORKING_SHARE * usable_memory())}B",
        "max_temp_directory_size": f"{int(MOST_SPILLED * shutil.disk_usage(spill).free)}B",
    }


@contextmanager
def supervised(database: duckdb.DuckDBPyConnection) -> Iterator[Callable[..., Any]]:
    """Yields `call(function, *arguments)`, which runs a call into DuckDB on a second thread.

    Python hears of Ctrl-C only between calls, so the first thread waits, and watches the memory.
    """
    process, allowed = psutil.Process(), MOST_SHARE * usable_memory()
    most = process.memory_info().rss + allowed

    def call(function: Callable[..., Any], *arguments: Any) -> Any:
        running = thread.submit(function, *arguments)
        try:
            while not wait([running], timeout=0.05).done:
                if process.memory_info().rss > most:
                    raise too_large(allowed)
            return running.result()
        finally:
            while not running.done():
                database.interrupt()
                wait([running], timeout=0.05)

    with ThreadPoolExecutor(1) as thread:
        yield call


def too_large(allowed: float) -> UserError:
    return UserError(
        f"The query was stopped at {allowed / 1e6:,.0f} MB, the most that it may take on this machine. "
        "Add a LIMIT or select fewer columns, or write a long result to a file with `colpo export`."
    )
