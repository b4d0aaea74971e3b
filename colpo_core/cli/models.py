"""Commands that use registered models."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

import colpo_core
from colpo_core.cli.common import command, table

if TYPE_CHECKING:
    from colpo_core.pipeline.predict import Prediction


@command(table)
@click.argument("model")
@click.argument("images", nargs=-1, required=True, metavar="IMAGE...")
def predict(**arguments: Any) -> list[Prediction]:
    """Classify image files, or folders of them.

    MODEL is a registered name (its champion, or else its latest version) or an MLflow model URI.
    """
    return colpo_core.predict(**arguments)


@command(lambda address: f"MLflow: {address}")
@click.option("--port", type=click.IntRange(1, 65535), default=5000, show_default=True)
def ui(**arguments: Any) -> str:
    """Open MLflow on the workspace, on loopback."""
    return colpo_core.ui(**arguments)
