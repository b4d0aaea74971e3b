"""`colpo extract` and `colpo sql`."""

from __future__ import annotations

import sys
from decimal import Decimal
from typing import TYPE_CHECKING, Any, get_args

import click

import colpo_core
from colpo_core.cli.common import command, recipe_option, settings_option, table
from colpo_core.datasets.words import counted
from colpo_core.networks.hardware import Precision

if TYPE_CHECKING:
    from colpo_core.pipeline.extraction.extract import Extracted


def _show_extracted(result: Extracted) -> str:
    skipped = f", skipped {result.skipped:,}" if result.skipped else ""
    sets = ", ".join(result.feature_sets)
    return f"Extracted {counted(result.extracted, 'image')}, reused {result.reused:,}{skipped}, in {sets}."


@command(_show_extracted)
@click.argument("dataset")
@click.option(
    "--backbone",
    "backbones",
    multiple=True,
    metavar="NAME[=FILE]",
    help="A timm network. Default: the recipe's.",
)
@click.option("--precision", type=click.Choice(["auto", *get_args(Precision)]), help="Default: the hardware's fastest.")
@recipe_option("default")
@settings_option
def extract(**arguments: Any) -> Extracted:
    """Compute the features that the store lacks."""
    return colpo_core.extract(**arguments)


@command(table)
@click.argument("query")
def sql(**arguments: Any) -> list[dict[str, Any]]:
    """Run a read-only SQL query.

    The tables include images, labels, rejected, duplicates, feature_sets, features and predictions.
    """
    from colpo_core.machine import usable_memory

    with _NoPandas():  # as Python objects and then as text, a result takes some thirty times its bytes
        rows = colpo_core.sql(**arguments, most_bytes=usable_memory() / 64).to_pylist(maps_as_pydicts="lossy")
    return [{name: _number(value) for name, value in row.items()} for row in rows]


class _NoPandas:
    """pyarrow imports pandas wherever it can, which takes longer than all the rest of a small query."""

    def find_spec(self, name: str, *_: Any, **__: Any) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)

    def __enter__(self) -> None:
        sys.meta_path.insert(0, self)

    def __exit__(self, *_: Any) -> None:
        sys.meta_path.remove(self)


def _number(value: Any) -> Any:
    """DuckDB's sums are decimals, which JSON would hold as text."""
    if isinstance(value, Decimal):
        return int(value) if value.as_tuple().exponent == 0 else float(value)
    return value
