"""Commands that report on runs, score predictions from elsewhere, and compare."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Any

import click

import colpo_core
from colpo_core.cli.common import command, printable, settings_option, table
from colpo_core.cli.study import study_options
from colpo_core.cli.training import anonymous_option, positive_option, selection_options, training_options
from colpo_core.datasets.words import counted, few
from colpo_core.errors import UserError

if TYPE_CHECKING:
    from colpo_core.pipeline.training.compare import Compared
    from colpo_core.validation.compare_runs import ComparedRuns
    from colpo_core.validation.stored import Reported

_SHOWN = ("auroc", "sensitivity", "specificity")
_grade_option = click.option("--grade", metavar="COLUMN", help="The ordered label to give the sensitivity by.")


def _show_reported(result: Reported) -> str:
    parts = {f"{column}: {value}": one for column, found in result.subgroups.items() for value, one in found.items()}
    parts = {"all": result.metrics} | parts | {f"reader {name}": one for name, one in result.readers.items()}
    rows = [
        {"per patient (95% interval)": who, **{name: str(one[name]) for name in _SHOWN}} for who, one in parts.items()
    ]
    classes = ", ".join(result.classes) + f"; positive: {result.positive}" * bool(result.positive)
    lines = [f"{result.target} ({classes})", *result.summary, *table(rows).splitlines(), *result.cautions]
    lines += [f"Left out {counted(count, 'image')}: {reason}." for reason, count in result.left_out.items()]
    return "\n".join(
        map(printable, [*lines, f"Run:    {result.run_id}", f"Report: {result.report}", f"Word:   {result.word}"])
    )


@command(_show_reported)
@click.argument("run_id")
@study_options
@_grade_option
@anonymous_option
def report(**arguments: Any) -> Reported:
    """Write a run's study report, with no training."""
    return colpo_core.study_report(**arguments)


@command(_show_reported)
@click.argument("sheet")
@click.argument("dataset")
@click.option("--target", required=True, help="The label that the sheet predicts.")
@selection_options
@positive_option
@click.option("--threshold", type=float, help="The probability from which the answer is positive. Default: 0.5.")
@click.option("--model-name", default="external", help="What reports call the source of the predictions.")
@study_options
@_grade_option
@anonymous_option
def score(**arguments: Any) -> Reported:
    """Make a run of predictions from elsewhere.

    SHEET has `patient` or `path`, and `probability` or a column for each class.
    """
    return colpo_core.score(**arguments)


def _show_compared(result: Compared | ComparedRuns) -> str:
    names, lines = ("precision", "f1", "specificity", "sensitivity", "accuracy", "auroc"), []
    for reason, count in Counter(one["reason"] for one in result.left_out).items():
        who = few([one["patient"] for one in result.left_out if one["reason"] == reason])
        lines.append(f"Left out {count:,}, {reason}: {who}.")
    rows = [
        {
            "of": result.names[key],
            **{name: one[name].value for name in names},
            "auroc less the first's (95% interval)": str(result.differences.get(key, {}).get("auroc", "")),
        }
        for key, one in result.metrics.items()
    ]
    lines = [result.summary, *table(rows).splitlines(), *lines, *result.cautions, f"Report: {result.report}"]
    return "\n".join(map(printable, lines))


@command(_show_compared)
@click.argument("dataset", nargs=-1)
@click.option(
    "--run", "runs", multiple=True, metavar="RUN_ID", help="A stored run. Repeat it. The first is the reference."
)
@click.option(
    "--recipe",
    "recipes",
    multiple=True,
    metavar="RECIPE[:KEY=VALUE]",
    help="A recipe to train on DATASET. Repeat it. The first is the reference.",
)
@click.option("--target", help="The label that the recipes predict.")
@training_options
@settings_option
@anonymous_option
def compare(runs: tuple[str, ...], anonymous: bool, workspace: str | None, **training: Any) -> Compared | ComparedRuns:
    """Compare stored runs, or train several recipes on the same folds."""
    if runs and not any(training.values()):
        return colpo_core.compare_runs(runs, anonymous=anonymous, workspace=workspace)
    if runs or not (training["dataset"] and training["target"]):
        raise UserError(
            "Compare either stored runs, with --run RUN_ID --run RUN_ID and no other choice, or recipes, with "
            "DATASET --target T --recipe A --recipe B."
        )
    return colpo_core.compare(**training, anonymous=anonymous, workspace=workspace)
