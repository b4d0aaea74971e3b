"""`colpo extract` and `colpo sql`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, get_args

import click

import colpo_core
from colpo_core.cli.common import command, recipe_option, settings_option, table
from colpo_core.networks.hardware import Precision

if TYPE_CHECKING:
    from colpo_core.pipeline.extract import Extracted


def _show_extracted(result: Extracted) -> str:
    skipped = f", skipped {result.skipped:,}" if result.skipped else ""
    sets = ", ".join(result.feature_sets)
    return f"Extracted {result.extracted:,} images, reused {result.reused:,}{skipped}, in {sets}."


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
    result = colpo_core.sql(**arguments)
    # A row is a JSON object, in which the second of two columns with one name would hide the first.
    names = [name + "_" * result.column_names[:n].count(name) for n, name in enumerate(result.column_names)]
    return result.rename_columns(names).to_pylist(maps_as_pydicts="lossy")
