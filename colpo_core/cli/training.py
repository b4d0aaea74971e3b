"""Commands that train."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

import colpo_core
from colpo_core.cli.common import command, options, printable, recipe_option, settings_option, table
from colpo_core.cli.ingest import ingest_options, show_ingested
from colpo_core.datasets.words import counted

if TYPE_CHECKING:
    from colpo_core.pipeline.inference.evaluate import Evaluated
    from colpo_core.pipeline.training.audit import Audited
    from colpo_core.pipeline.training.region_train import RegionTrained
    from colpo_core.pipeline.training.run import Ran, RanRegion
    from colpo_core.pipeline.training.train import Trained

selection_options = options(
    click.option("--where", metavar="SQL", help="A condition on the columns of `images` and on labels."),
    click.option(
        "--class",
        "classes",
        multiple=True,
        metavar="NAME=VALUE,VALUE",
        help="A class and its values. Repeat it, mildest first.",
    ),
    click.option(
        "--patient-label", type=click.Choice(["worst", "drop"]), help="What to do with a patient whose images disagree."
    ),
)
cohort_options = options(
    click.option("--target", required=True, help="The label to predict."),
    selection_options,
    click.option("--positive", metavar="CLASS", help="Which of two classes is the positive one."),
)
model_name_option = click.option("--model-name", help="The registered name. Default: DATASET-TARGET.")
anonymous_option = click.option(
    "--anonymous", is_flag=True, help="Keep photos and identifiers out of the report and of MLflow."
)
train_options = options(cohort_options, recipe_option("default"), settings_option, model_name_option, anonymous_option)
PROTOCOLS = {"augmented": "augment, then split (the papers)", "image": "by image", "patient": "by patient"}


def show_scores(result: Trained | Evaluated) -> list[str]:
    rows = [
        {
            "metric": name,
            "per patient (95% interval)": str(estimate),
            "per image": str(result.image_metrics[name]),
            "majority class": f"{result.baseline[name]:.3f}",
        }
        for name, estimate in result.metrics.items()
    ]
    lines = table(rows).splitlines()
    if not result.metrics["auroc"].low > 0.5:
        lines.append("The interval of the AUROC reaches 0.5: this model is not shown to be better than chance.")
    return lines


def _threshold(result: Trained) -> list[str]:
    if result.threshold is not None:
        return [f"The model answers {result.positive} from a probability of {result.threshold:.3f}."]
    if result.positive and result.metrics["sensitivity"].value < 0.5:
        return [f"Most {result.positive} patients are missed. For screening, train with --set sensitivity=0.9."]
    return []


def closing(result: Trained | RegionTrained | Evaluated) -> list[str]:
    lines = [f"Left out {counted(count, 'image')}: {reason}." for reason, count in result.left_out.items()]
    lines += [f"Declined {counted(count, 'image')} ({name})." for name, count in result.declined.items() if count]
    return [*lines, f"Run:    {result.run_id}", f"Model:  {result.model}", f"Report: {result.report}"]


def show_trained(result: Trained | RegionTrained) -> str:
    from colpo_core.pipeline.training.train import Trained

    lines = ["These images are synthetic: the scores say nothing about real patients."] * result.synthetic
    if isinstance(result, Trained):
        classes = ", ".join(result.classes) + (f"; positive: {result.positive}" if result.positive else "")
        inputs = " and ".join([f"recipe {result.recipe}", *result.clinical])
        if result.extracted or result.reused:
            lines.append(f"Features: {counted(result.extracted, 'image')} extracted, {result.reused:,} reused.")
        lines += [f"{result.target} ({classes}) with {inputs}, on held-out patients:", *show_scores(result)]
        lines += [*_threshold(result), *closing(result)]
    else:
        rows = [{"metric": name, "per patient (95% interval)": str(one)} for name, one in result.metrics.items()]
        lines += [f"{result.target}, on held-out patients:", *table(rows).splitlines(), *closing(result)]
    return "\n".join(map(printable, lines))


def _show_ran(result: Ran | RanRegion) -> str:
    return f"{show_ingested(result.ingested)}\n\n{show_trained(result)}"


@command(_show_ran)
@recipe_option("default")
@settings_option
def demo(**arguments: Any) -> Ran:
    """Run the whole job on generated images."""
    return colpo_core.demo(**arguments)


@command(_show_ran)
@click.argument("source")
@train_options
@ingest_options
def run(**arguments: Any) -> Ran | RanRegion:
    """Ingest, extract, train, report and register."""
    return colpo_core.run(**arguments)


@command(show_trained)
@click.argument("dataset")
@train_options
def train(**arguments: Any) -> Trained | RegionTrained:
    """Cross-validate by patient, refit and register."""
    return colpo_core.train(**arguments)


@command(show_trained)
@click.argument("run_id")
@model_name_option
@anonymous_option
def repeat(**arguments: Any) -> Trained:
    """Train again from an old run's stored cohort."""
    return colpo_core.repeat(**arguments)


def _show_audited(result: Audited) -> str:
    rows = [
        {
            "split": PROTOCOLS[name],
            "true labels": f"{row['true']:.3f}",
            "shuffled labels": f"{row['shuffled']:.3f}",
        }
        for name, row in result.protocols.items()
    ]
    return (
        f"{table(rows)}\n"
        f"Balanced accuracy over images; chance is {result.chance:.3f}. "
        f"{result.images:,} images became {result.variants:,} by augmentation.\n"
        f"Shuffled labels (the mean of {result.shuffles} deals among patients) hold nothing to learn, so a score over\n"
        "chance with them comes from recognising a photo or a patient that was also in training.\n"
        f"Only the split by patient says how it does on new patients: {result.protocols['patient']['true']:.3f}."
    )


@command(_show_audited)
@click.argument("dataset")
@cohort_options
@recipe_option("cbf-resnet50")
@settings_option
@click.option(
    "--shuffles", type=click.IntRange(1), default=10, show_default=True, help="Deals of the labels to average."
)
def audit(**arguments: Any) -> Audited:
    """Show how much each way of splitting leaks. No model is registered."""
    return colpo_core.audit(**arguments)
