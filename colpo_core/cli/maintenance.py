"""Commands that list, export and look after the store."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

import colpo_core
from colpo_core.cli.common import command, printable, table
from colpo_core.datasets.words import counted

if TYPE_CHECKING:
    from colpo_core.maintenance.delete import Deleted
    from colpo_core.maintenance.export import Exported
    from colpo_core.maintenance.listing import ListedDataset, ListedFeatureSet
    from colpo_core.maintenance.mend import Compacted, Repaired


@command(table)
def datasets(**arguments: Any) -> list[ListedDataset]:
    """List the datasets."""
    return colpo_core.list_datasets(**arguments)


def _show_feature_sets(found: list[ListedFeatureSet]) -> str:
    return table(
        [
            {
                "feature_set": one.feature_set,
                "backbone": one.backbone,
                **{name: one.preprocessing[name] for name in ("size", "region", "denoise")},
                "images": one.images,
                "vectors": one.vectors,
                "files": one.files,
                "MB": round(one.bytes / 1e6, 1),
            }
            for one in found
        ]
    )


@command(_show_feature_sets, "feature-sets")
def feature_sets(**arguments: Any) -> list[ListedFeatureSet]:
    """List the feature sets."""
    return colpo_core.list_feature_sets(**arguments)


def _show_exported(result: Exported) -> str:
    beside = f" {result.rows_path} says which image each row is." if result.rows_path else ""
    return f"Wrote {counted(result.rows, 'row')} to {result.path}.{beside}"


@command(_show_exported)
@click.argument("output")
@click.option("--query", metavar="SQL", help="Export this query's result.")
@click.option("--dataset", metavar="NAME", help="Export this dataset's feature matrix, with its labels.")
@click.option("--feature-set", "feature_sets", multiple=True, metavar="ID", help="Or a backbone. Several are joined.")
@click.option("--descriptor", metavar="NAME", help="cbf (the default), last, tokens or weighted.")
@click.option("--where", metavar="SQL", help="A condition on the dataset's images and labels.")
@click.option("--overwrite", is_flag=True, help="Replace OUTPUT if it exists.")
def export(**arguments: Any) -> Exported:
    """Write a query or a feature matrix to a .parquet, .csv or .npy file."""
    return colpo_core.export(**arguments)


@command(table)
def compact(**arguments: Any) -> list[Compacted]:
    """Join small feature files into large ones."""
    return colpo_core.compact(**arguments)


def _show_repaired(result: Repaired) -> str:
    lines = [
        *(_listed("Damaged or missing:", result.damaged, most=50) or ["No file is damaged."]),
        *[f"Deleted {result.swept:,} files that no commit or running job needs."] * bool(result.swept),
        *_listed("Run `colpo ingest` again for:", result.ingest),
        *_listed("The next `colpo extract` or `colpo train` computes what is now missing from:", result.extract),
        *_listed("Runs that were hit; `colpo repeat` runs one again if its cohort is left:", result.runs),
        *_listed("Some reviewers' verdicts are lost. Review those photos again in:", result.verdicts),
    ]
    return "\n".join(lines)


@command(_show_repaired)
def repair(**arguments: Any) -> Repaired:
    """Drop damaged files, and delete what killed jobs left behind."""
    return colpo_core.repair(**arguments)


def _show_deleted(result: Deleted) -> str:
    whom = f"the dataset {result.dataset}"
    whom = whom if result.patient is None else f'patient "{printable(result.patient)}" of {whom}'
    if not (result.rows or result.vectors or result.pictures or result.unreached):
        return f"Nothing is left of {whom}."
    elsewhere = [f"{name}: {', '.join(patients)}" for name, patients in result.elsewhere.items()]
    lines = [
        f"{'Deleted' if result.deleted else 'This would delete'} {whom}:",
        f"  rows: {', '.join(f'{count:,} in {name}' for name, count in result.rows.items()) or 'none'}",
        f"  the vectors of {counted(result.vectors, 'photo')}"
        + f", {result.unlisted:,} of which no dataset or run lists any longer" * bool(result.unlisted),
        f"  pictures in {counted(len(result.pictures), 'file')}",
        *[f"Photos that keep their vectors, for another dataset or patient: {result.shared:,}"] * bool(result.shared),
        *_listed("Runs with these rows:", result.runs),
        *_listed("Models trained on them or adapted from those, which stay as they are:", result.models),
        *_listed("These datasets seem to hold her too, and keep her until you delete her there:", elsewhere),
        *_listed("Set MLFLOW_TRACKING_URI to the server of these runs to clean them there too:", result.unreached),
        "The source's files are not touched." if result.deleted else "Nothing was deleted. Pass --yes to go ahead.",
    ]
    return "\n".join(lines)


@command(_show_deleted)
@click.argument("dataset")
@click.option("--patient", metavar="ID", help="Delete this patient alone, and keep her out of later ingests.")
@click.option("--site", help="Her site, where several use that identifier.")
@click.option("--yes", is_flag=True, help="Delete. Without it, only show what would go.")
def delete(**arguments: Any) -> Deleted:
    """Delete a dataset or a patient from the workspace."""
    return colpo_core.delete(**arguments)


def _listed(heading: str, items: Sequence[str], most: int = 20) -> list[str]:
    rest = [f"  and {len(items) - most:,} more, which --json lists"] * (len(items) > most)
    return [heading, *(f"  {printable(item)}" for item in items[:most]), *rest] if items else []
