"""What every command shares: `--workspace`, `--json`, and how a result is printed."""

import dataclasses
import functools
import json
import math
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import redirect_stdout
from typing import Any

import click

Decorator = Callable[[Callable[..., Any]], Any]


def command(show: Callable[[Any], str], name: str | None = None) -> Decorator:
    """Make a command of a function that takes `workspace` and returns a result, which `show` words."""

    def decorate(function: Callable[..., Any]) -> click.Command:
        @click.command(name)
        @click.option("--workspace", metavar="PATH", help="A folder or s3:// address. Default: $COLPO_WORKSPACE.")
        @click.option("--json", "as_json", is_flag=True, help="Print one JSON value on stdout.")
        @functools.wraps(function)
        def run(as_json: bool, **arguments: Any) -> None:
            with redirect_stdout(sys.stderr):  # libraries print too
                result = function(**arguments)
            if result == []:
                _say_if_unused(arguments["workspace"])
            click.echo(json.dumps(plain(result), default=str) if as_json else show(result))

        return run

    return decorate


def _say_if_unused(place: str | None) -> None:
    from colpo_core.store.workspace import MARKER, open_workspace

    if not ((root := open_workspace(place).root) / MARKER).is_file():
        click.echo(f"Nothing has been stored in the workspace {root} yet.", err=True)


def options(*decorators: Decorator) -> Decorator:
    """Several click options as one decorator."""
    return lambda function: functools.reduce(lambda inner, outer: outer(inner), decorators[::-1], function)


def recipe_option(default: str) -> Decorator:
    return click.option("--recipe", default=default, show_default=True, help="A built-in recipe or a YAML file.")


settings_option = click.option(
    "--set", "settings", multiple=True, metavar="KEY=VALUE", help="Change one of the recipe's settings."
)


def plain(value: Any) -> Any:
    """A result as JSON can hold it."""
    if dataclasses.is_dataclass(value):
        return {field.name: plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def table(rows: Sequence[Any]) -> str:
    """Mappings or dataclasses as aligned columns."""
    if not rows:
        return "(no rows)"
    records = plain(rows)
    lines = [list(records[0]), *([_cell(value) for value in record.values()] for record in records)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4g}" if abs(value) < 1 else f"{value:.3f}".rstrip("0").rstrip(".")
    if isinstance(value, dict):
        return ", ".join(f"{_cell(key)}: {_cell(item)}" for key, item in value.items())
    if isinstance(value, list):
        rest = f", ... ({len(value)} in all)" if len(value) > 6 else ""
        return ", ".join(map(_cell, value[:6])) + rest
    return "" if value is None else printable(str(value))


def printable(text: str) -> str:
    """Control characters in a label or a file name must not drive the terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
