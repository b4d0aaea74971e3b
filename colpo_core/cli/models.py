"""Commands that use registered models."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

import colpo_core
from colpo_core.cli.common import command, printable, table
from colpo_core.cli.training import anonymous_option, closing, selection_options, show_scores
from colpo_core.datasets.words import counted

if TYPE_CHECKING:
    from colpo_core.cohorts.reserve import Reservation
    from colpo_core.pipeline.inference.evaluate import Evaluated
    from colpo_core.pipeline.inference.predict import Prediction


@command(table)
@click.argument("model")
@click.argument("images", nargs=-1, required=True, metavar="IMAGE...")
@click.option("--fuse", is_flag=True, help="Take each folder for one patient, and give one answer for her.")
@click.option("--clinical", multiple=True, metavar="NAME=VALUE", help="A clinical input, if the model has any.")
def predict(clinical: tuple[str, ...], **arguments: Any) -> list[Prediction]:
    """Classify image files, or folders of them.

    MODEL is a registered name (its champion, or else its latest version) or an MLflow model URI.
    """
    return colpo_core.predict(clinical=dict(text.partition("=")[::2] for text in clinical), **arguments)


def _show_evaluated(result: Evaluated) -> str:
    seen = f", without {counted(result.overlap, 'patient')} that the model has seen" * bool(result.overlap)
    title = f"{result.target} in {result.dataset}{seen}:"
    return "\n".join(map(printable, [title, *show_scores(result), *closing(result)]))


@command(_show_evaluated)
@click.argument("model")
@click.argument("dataset")
@click.option("--target", help="The dataset's label. Default: the one that the model was trained on.")
@selection_options
@anonymous_option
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
