"""Commands that report on runs and compare them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

import colpo_core
from colpo_core.cli.common import command, settings_option, table
from colpo_core.cli.training import anonymous_option, cohort_options

if TYPE_CHECKING:
    from colpo_core.pipeline.training.compare import Compared


def _show_compared(result: Compared) -> str:
    names = ("precision", "f1", "specificity", "sensitivity", "accuracy", "auroc")
    rows = [
        {
            "recipe": one.recipe,
            **{name: f"{one.metrics[name].value:.3f}" for name in names},
            "auroc less the first's (95% interval)": str(result.differences.get(one.recipe, {}).get("auroc", "")),
        }
        for one in result.runs
    ]
    return (
        f"{table(rows)}\nPer patient, on the same folds. The best of these scores is optimistic, because these "
        f"patients chose it: confirm it on others.\nReport: {result.report}"
    )


@command(_show_compared)
@click.argument("dataset")
@cohort_options
@click.option(
    "--recipe",
    "recipes",
    multiple=True,
    required=True,
    metavar="RECIPE[:KEY=VALUE]",
    help="Repeat it. The first is the reference.",
)
@settings_option
@anonymous_option
def compare(**arguments: Any) -> Compared:
    """Score several recipes on the same folds."""
    return colpo_core.compare(**arguments)
