"""Cutting a job off, or letting another overtake it, between any two of its changes to files."""

import itertools
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

from colpo_core.files import Location


class Killed(BaseException):
    pass


@contextmanager
def before_step(number, action):
    """Calls `action` before the block's n-th change to a file."""
    steps = itertools.count()

    def hooked(method):
        def call(*arguments):
            if next(steps) == number:
                action()
            return method(*arguments)

        return call

    with ExitStack() as hooks:
        for name in ("write", "create", "delete"):
            hooks.enter_context(patch.object(Location, name, hooked(getattr(Location, name))))
        yield


def die():
    raise Killed
