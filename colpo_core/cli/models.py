"""Commands that use registered models."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

import colpo_core
from colpo_core.cli.common import command, options, printable, table
from colpo_core.cli.study import study_options
from colpo_core.cli.training import anonymous_option, closing, selection_options, show_classes, show_scores
from colpo_core.datasets.words import counted

if TYPE_CHECKING:
    from colpo_core.cohorts.reserve import Reservation
    from colpo_core.pipeline.inference.evaluate import Evaluated
    from colpo_core.pipeline.inference.predict import Prediction


def _show_predictions(rows: list[Prediction]) -> str:
    columns = ["path", "label", "probabilities", "reason"] + ["view"] * any(row.view for row in rows)
    columns += ["case", "case_label", "case_probabilities"] * any(row.case not in (None, row.path) for row in rows)
    if all(row.case == row.path for row in rows):  # fused
        columns[0] = "case"
    return table([{name: getattr(row, name) for name in columns} for row in rows])


@command(_show_predictions)
@click.argument("model")
@click.argument("images", nargs=-1, required=True, metavar="IMAGE...")
@click.option("--fuse", is_flag=True, help="Give one answer for each case: a sheet's or a pattern's, or else a folder.")
@click.option("--clinical", multiple=True, metavar="NAME=VALUE", help="A clinical input, if the model has any.")
@click.option("--labels", metavar="SHEET", help="A sheet with the photos' views, patients, visits or clinical values.")
@click.option("--patient-pattern", "--pattern", metavar="PATTERN", help="As at ingest, such as '{patient}/{view}_*'.")
@click.option("--worksheet", metavar="NAME", help="Which sheet of a workbook.")
@options(
    *(
        click.option(f"--{role}-column", metavar="TITLE", help=f"The sheet's {role} column, if it is not found.")
        for role in ("path", "patient", "visit", "view", "site")
    )
)
def predict(clinical: tuple[str, ...], **arguments: Any) -> list[Prediction]:
    """Classify image files, folders of them, or those of a sheet.

    MODEL is a registered name (its champion, or else its latest version) or an MLflow model URI.
    """
    return colpo_core.predict(clinical=dict(text.partition("=")[::2] for text in clinical), **arguments)


def _show_evaluated(result: Evaluated) -> str:
    seen = f", without {counted(result.overlap, 'patient')} that the model has seen" * bool(result.overlap)
    title = f"{result.column} in {result.dataset}{seen}:"
    return "\n".join(map(printable, [show_classes(result), title, *show_scores(result), *closing(result)]))


@command(_show_evaluated)
@click.argument("model")
@click.argument("dataset")
@click.option("--target", help="The dataset's label. Default: the one that the model was trained on.")
@selection_options
@anonymous_option
@study_options
def evaluate(**arguments: Any) -> Evaluated:
    """Score a frozen model on patients that it has not seen."""
    return colpo_core.evaluate(**arguments)


@command(
    lambda result: f"{result.dataset}: {result.reserved:,} patients reserved, {result.remaining:,} left to train on."
)
@click.argument("dataset")
@click.option("--share", type=float, help="Reserve this share of the patients, at random.")
@click.option("--target", help="With --share: the label in which they should resemble the rest.")
@click.option("--seed", type=click.IntRange(0), default=0)
@click.option("--where", metavar="SQL", help="Reserve the patients with an image that meets this condition.")
@click.option("--release", is_flag=True, help="Give all reserved patients back to training.")
def reserve(**arguments: Any) -> Reservation:
    """Set aside test patients, which only `evaluate` scores."""
    return colpo_core.reserve(**arguments)


@command(lambda address: f"MLflow: {address}")
@click.option("--port", type=click.IntRange(1, 65535), default=5000, show_default=True)
def ui(**arguments: Any) -> str:
    """Open MLflow on the workspace, on loopback."""
    return colpo_core.ui(**arguments)
