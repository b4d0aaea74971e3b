"""Commands that train."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

import colpo_core
from colpo_core.cli.common import command, options, printable, recipe_option, settings_option, table
from colpo_core.cli.ingest import ingest_options, show_ingested
from colpo_core.cli.study import study_options
from colpo_core.datasets.words import counted

if TYPE_CHECKING:
    from colpo_core.pipeline.inference.evaluate import Evaluated
    from colpo_core.pipeline.training.adapt import Adapted
    from colpo_core.pipeline.training.audit import Audited
    from colpo_core.pipeline.training.run import Ran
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
grade_option = click.option(
    "--grade",
    metavar="COLUMN",
    help="The ordered value beneath the target, to learn from: COLUMN, COLUMN=VALUE,VALUE (mildest first) or none.",
)
positive_option = click.option("--positive", metavar="CLASS", help="Which of two classes is the positive one.")
training_options = options(
    selection_options,
    positive_option,
    grade_option,
    click.option(
        "--also", multiple=True, metavar="DATASET:COLUMN", help="Graded patients to train on, and never score."
    ),
    click.option("--verdicts", is_flag=True, help="Apply the corrections that were made in `colpo review`."),
)
cohort_options = options(click.option("--target", required=True, help="The label to predict."), training_options)
model_name_option = click.option("--model-name", help="The registered name. Default: DATASET-TARGET.")
anonymous_option = click.option(
    "--anonymous", is_flag=True, help="Keep photos and identifiers out of the report and of MLflow."
)
train_options = options(
    cohort_options, recipe_option("default"), settings_option, model_name_option, anonymous_option, study_options
)
PROTOCOLS = {"augmented": "augment, then split (the papers)", "image": "by image", "patient": "by patient"}


def show_scores(result: Trained | Evaluated) -> list[str]:
    rows = [
        {
            "metric": name,
            "per patient (95% interval)": str(estimate),
            "per image": str(result.image_metrics[name]),
            "majority class": f"{result.baseline[name]:.3f}".replace("nan", "n/a"),
        }
        for name, estimate in result.metrics.items()
    ]
    lines = table(rows).splitlines()
    if result.threshold is not None:
        lines.append(f"The model answers {result.positive} from a probability of {result.threshold:.3f}.")
    return lines


def show_classes(result: Trained | Evaluated) -> str:
    """The order that was used, and the positive class."""
    order = (
        f"mildest first: {' < '.join(result.classes)}" if result.ordered else f"unordered: {', '.join(result.classes)}"
    )
    return f"Classes of {result.target}, {order}" + (f"; positive: {result.positive}." if result.positive else ".")


def closing(result: Trained | Evaluated) -> list[str]:
    lines = [f"Left out {counted(count, 'image')}: {reason}." for reason, count in result.left_out.items()]
    lines += [f"Declined {counted(count, 'image')} ({name})." for name, count in result.declined.items() if count]
    ends = [f"Run:    {result.run_id}", f"Model:  {result.model}", f"Report: {result.report}"]
    return [*result.cautions, *lines, *ends]


def show_trained(result: Trained, more: Sequence[str] = ()) -> str:
    lines = []
    if result.extracted or result.reused:
        lines.append(f"Features: {counted(result.extracted, 'image')} extracted, {result.reused:,} reused.")
    if result.image_metrics:
        inputs = " and ".join([f"recipe {result.recipe}", *result.clinical])
        graded = f", fitted to the grade {', '.join(result.grade)}" * bool(result.grade)
        lines += [show_classes(result), f"With {inputs}{graded}, on held-out patients:", *show_scores(result)]
    else:
        rows = [{"metric": name, "per patient (95% interval)": str(one)} for name, one in result.metrics.items()]
        lines += [f"{result.target}, on held-out patients:", *table(rows).splitlines()]
    lines += [f"{counted(count, 'patient')} of {name} helped to train." for name, count in result.also.items()]
    lines += [f"AUROC in {name}: {metrics['auroc']}." for name, metrics in result.by_dataset.items()]
    if result.clinical_only:
        lines.append(f"AUROC of the clinical columns alone: {result.clinical_only['auroc']}.")
    return "\n".join(map(printable, [*lines, *more, *closing(result)]))


def _show_ran(result: Ran) -> str:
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
def run(**arguments: Any) -> Ran:
    """Ingest, extract, train, report and register."""
    return colpo_core.run(**arguments)


@command(show_trained)
@click.argument("datasets", nargs=-1, required=True, metavar="DATASET...")
@train_options
def train(datasets: tuple[str, ...], **arguments: Any) -> Trained:
    """Cross-validate by patient, refit and register."""
    return colpo_core.train(datasets, **arguments)


def _show_adapted(result: Adapted) -> str:
    names = ("auroc", "sensitivity", "specificity")
    rows = [{"metric": name, "before": str(result.before[name]), "after": str(result.after[name])} for name in names]
    title = f"Against {result.column} and beside {result.parent}, on the patients that both answered:"
    return show_trained(result, ["", title, *table(rows).splitlines()])


@command(_show_adapted)
@click.argument("model")
@click.argument("dataset")
@click.option("--target", help="The dataset's label. Default: the one that the model was trained on.")
@selection_options
@grade_option
@settings_option
@click.option("--model-name", help="The registered name. Default: the parent's.")
@anonymous_option
@study_options
def adapt(**arguments: Any) -> Adapted:
    """Fit a model to a new camera, as a new version.

    It needs a few dozen labelled patients. --set takes sensitivity, balance, folds, repeats and seed.
    """
    return colpo_core.adapt(**arguments)


@command(show_trained)
@click.argument("run_id")
@click.option("--model-name", help="The registered name. Default: that of the run's model.")
@anonymous_option
@study_options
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
