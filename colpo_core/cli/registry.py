"""Commands for the model registry."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

import colpo_core
from colpo_core.cli.common import command, printable, table
from colpo_core.datasets.words import counted

if TYPE_CHECKING:
    from colpo_core.maintenance.versions import Promoted, Version
    from colpo_core.pipeline.inference.predict_dataset import Answered


def _show_versions(versions: list[Version]) -> str:
    return table(
        [
            {
                "model": f"{one.name}/{one.version}",
                "aliases": one.aliases,
                "auroc (95% interval)": str(one.auroc or ""),
                "dataset": f"{one.dataset} (synthetic)" if one.synthetic else one.dataset,
                "recipe": one.recipe,
                "run": one.run_id,
                "feature sets": one.feature_sets,
            }
            for one in versions
        ]
    )


@command(_show_versions)
@click.argument("name", required=False)
def models(**arguments: Any) -> list[Version]:
    """List registered models and what made them."""
    return colpo_core.list_models(**arguments)


@command(lambda moved: printable(f"The champion is {moved.champion}. Before, it was {moved.previous or 'not set'}."))
@click.argument("model")
def promote(**arguments: Any) -> Promoted:
    """Make a version its model's champion.

    MODEL is NAME/VERSION, or NAME for its latest version. From then on the bare name means this version.
    """
    return colpo_core.promote(**arguments)


def _show_answered(result: Answered) -> str:
    counts = ", ".join(f"{count:,} {label}" for label, count in result.labels.items())
    lines = [
        f"{result.model} on {counted(result.images, 'image')}: {counts}, {result.declined:,} declined.",
        *(f"  {count:,}: {reason}" for reason, count in result.reasons.items()),
        f"{counted(result.cases, 'case')}: {', '.join(f'{n:,} {label}' for label, n in result.case_labels.items())}.",
        *result.cautions,
        f"Features: {counted(result.extracted, 'image')} extracted. The tables are `answers` and `case_answers`:",
        f"colpo sql \"SELECT * FROM case_answers WHERE run_id = '{result.run_id}'\"",
    ]
    return "\n".join(map(printable, lines))


@command(_show_answered, "predict-dataset")
@click.argument("model")
@click.argument("dataset")
@click.option("--where", metavar="SQL", help="A condition on the columns of `images` and on labels.")
def predict_dataset(**arguments: Any) -> Answered:
    """Classify a dataset into the table `answers`.

    Stored features are reused, and the rest is computed on Ray.
    """
    return colpo_core.predict_dataset(**arguments)


@command(lambda address: f"MLflow at {address} has stopped.")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on. There is no login.")
@click.option("--port", type=click.IntRange(1, 65535), default=5000, show_default=True)
@click.option("--database", metavar="URL", help="postgresql://USER@HOST/NAME. Default: SQLite in the workspace.")
@click.option("--artifacts", metavar="PATH", help="A folder or s3:// address. Default: in the workspace.")
@click.option("--name", "names", multiple=True, metavar="HOST", help="A name or address by which users reach it.")
@click.option("--workers", type=click.IntRange(1), default=2, show_default=True, help="Server processes.")
def server(**arguments: Any) -> str:
    """Start a team's MLflow tracking server."""
    return colpo_core.server(**arguments)
