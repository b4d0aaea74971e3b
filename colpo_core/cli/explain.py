"""Commands that explain a model."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

import colpo_core
from colpo_core.cli.common import command, printable, table
from colpo_core.errors import UserError

if TYPE_CHECKING:
    from colpo_core.pipeline.explaining.explain import Explanation
    from colpo_core.pipeline.explaining.explain_dataset import ExplainedDataset

FOR_FILES, FOR_DATASETS = ("out", "seed"), ("where", "limit")


def show(result: list[Explanation] | ExplainedDataset) -> str:
    if isinstance(result, list):
        columns = ("path", "method", "explained", "overlay", "reason")
        return table([{name: getattr(one, name) for name in columns} for one in result])
    about = "the predicted class" if result.for_class is None else f'the class "{printable(result.for_class)}"'
    lines = [f"Explained {about} on {result.explained} images; {result.reused} were done before."]
    lines += [f"Left out {count}: {reason}." for reason, count in result.left_out.items()]
    lines += [f"Maps and overlays: {result.folder}", "Rows: the table `explanations` in `colpo sql`.", ""]
    scores = [{name: value for name, value in vars(one).items() if name != "deletion_curve"} for one in result.scores]
    lines.append(table(scores) if scores else "Nothing is scored, since no image has a lesion in a `lesion_mask`.")
    return "\n".join([*lines, "", table(result.table_8)] if result.table_8 else lines)


@command(show)
@click.argument("model")
@click.argument("images", nargs=-1, metavar="[IMAGE]...")
@click.option(
    "--method",
    multiple=True,
    metavar="NAME",
    help="evidence, gradcam, ensemble, shap, lime or region; may be repeated. "
    "Default: region for a model trained on masks, evidence for a linear one, else gradcam.",
)
@click.option(
    "--class",
    "for_class",
    metavar="NAME",
    help="The class to explain. Default: the predicted one, or the positive one for a dataset with lesion masks.",
)
@click.option("--out", metavar="FOLDER", help="Where the files for IMAGEs go. Default: inside the workspace.")
@click.option("--seed", type=int, help="For the samples that shap, lime and ensemble draw of IMAGEs. Default: 0.")
@click.option("--dataset", metavar="NAME", help="Explain and score a catalogued dataset in place of IMAGEs.")
@click.option("--where", metavar="SQL", help="Only the dataset's images that meet this condition.")
@click.option("--limit", type=int, metavar="N", help="Only a fixed sample of N of the dataset's photos.")
def explain(images: tuple[str, ...], dataset: str | None, **arguments: Any) -> list[Explanation] | ExplainedDataset:
    """Show which parts of an image a model's answer rests on.

    MODEL is a registered name or an MLflow model URI. With --dataset, each image is explained by a model that
    never saw its patient, maps are scored against lesion masks, and a stopped job goes on where it was.
    """
    if bool(images) == bool(dataset):
        raise UserError("Give either image files or --dataset NAME.")
    given = {name: value for name, value in arguments.items() if value is not None}
    if misplaced := given.keys() & set(FOR_FILES if dataset else FOR_DATASETS):
        raise UserError(
            f"--{min(misplaced)} does not go with {'--dataset' if dataset else 'image files'}. Leave it out."
        )
    return (
        colpo_core.explain_dataset(dataset=dataset, **given) if dataset else colpo_core.explain(images=images, **given)
    )
