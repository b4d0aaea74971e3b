"""Feedback on stderr, so that stdout holds only a command's result."""

import sys

from tqdm import tqdm


def say(message: str) -> None:
    """Print a line without breaking a progress bar."""
    tqdm.write(message, file=sys.stderr)


def progress(total: int, doing: str, unit: str = "image") -> tqdm:
    """A bar with throughput and time left. A log file gets a line every ten seconds."""
    interval = 0.2 if sys.stderr.isatty() else 10
    return tqdm(total=total, desc=doing, unit=unit, file=sys.stderr, mininterval=interval, smoothing=0.1)
