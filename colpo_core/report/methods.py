"""The methods paragraph, written from the recipe."""

from collections.abc import Iterator

from colpo_core.datasets.words import counted
from colpo_core.report.findings import Findings
from colpo_core.report.groups import SMALLEST_SHOWN
from colpo_core.report.model_description import describe_model
from colpo_core.report.redact import model_without_path
from colpo_core.report.wording import listed

PAIRED = "Paired differences have DeLong's interval for the AUROC, and Bonett and Price's for proportions."


def methods(findings: Findings) -> str:
    return " ".join([*_data(findings), describe_predictor(findings), describe_validation(findings)])


def describe_predictor(findings: Findings) -> str:
    if findings.external:
        return "The predictions were made outside colpo, and were scored as they came."
    return describe_model(findings.recipe, findings.target)


def study_methods(findings: Findings) -> str:
    """The statistics of the readers, the subgroups and the clinical columns."""
    said = []
    if findings.study.readers or findings.study.subgroups or findings.clinical_cases or findings.before is not None:
        said.append(PAIRED)
    if findings.study.subgroups:
        said.append("Differences between subgroups combine their two intervals by Newcombe's method.")
    if findings.study.subgroups or findings.clinical_cases:
        said.append(
            "What columns predict without the images was cross-validated by patient, on the model's folds where it had "
            "any, with a blank as a value of its own. Inner folds chose between a logistic regression, the same with "
            "curves, and for several columns a random forest."
        )
    if findings.anonymous:
        said.append(f"Cells of fewer than {SMALLEST_SHOWN} patients are hidden, and so are their scores.")
    return " ".join(said)


def describe_validation(findings: Findings, threshold: bool = True) -> str:
    own = [*findings.remarks, describe_threshold(findings)] if threshold else []
    return " ".join(filter(None, [*_validation(findings), *own, *_scoring(findings)]))


def describe_threshold(findings: Findings) -> str:
    if findings.threshold is None:
        return ""
    which = "model" if findings.evaluated or findings.external else "final model"
    return f"The {which} answers {findings.target.positive} from a probability of {findings.threshold:.3f}."


def _data(findings: Findings) -> Iterator[str]:
    images, target = findings.images, findings.target
    views = f" ({listed(sorted(images.view.dropna().unique()))})" if images.view.notna().any() else ""
    positive = f", with “{target.positive}” as the positive class" if target.positive else ""
    yield (
        f"We used {counted(len(images), 'synthetic image' if findings.synthetic else 'image')}{views} of "
        f"{findings.counted(images.case_id.nunique())} from the dataset{'s' * (images.dataset.nunique() > 1)} "
        f"{findings.dataset} to predict "
        f"{target.name} ({listed(target.classes, 'or')}){positive}."
    )


def _validation(findings: Findings) -> Iterator[str]:
    recipe = findings.recipe
    if findings.external:
        return
    if findings.evaluated:
        yield f"The model ({model_without_path(findings.evaluated)}) had been trained beforehand, and was not changed."
        yield "Patients whom it had seen, or whose photos it had seen, were left out."
        return
    scheme = {
        "folds": f"{recipe.folds}-fold cross-validation, stratified by class",
        "holdout": "holding out a tenth of the patients, stratified by class",
        "site": f"leaving out each of {counted(findings.images.fold.nunique(), 'site')} in turn",
        "dataset": f"leaving out each of {counted(findings.images.fold.nunique(), 'dataset')} in turn",
        "given": f"cross-validation on the {findings.images.fold.nunique()} folds of the column {recipe.fold_column}",
    }[recipe.split]
    repeated = f", averaged over {recipe.repeats} repeats" if recipe.repeats > 1 else ""
    yield (
        f"Performance was estimated by {scheme} (seed {recipe.seed}){repeated}. All images of a patient, and of "
        "patients who share a photo, stayed on one side of every split."
    )
    yield (
        "Each fold set its calibration and threshold on its own training patients, by the same procedure as the "
        "final model, so the scores show how that procedure does on new patients."
    )
    if findings.reserved:
        yield f"A reserved test set of {findings.counted(findings.reserved, 'patient')} took no part."


def _scoring(findings: Findings) -> Iterator[str]:
    if findings.answers_photos:
        yield (
            f"A {findings.unit} was scored on the one answer for all her images. Scores per image are what the same "
            "threshold gives for one photo alone."
        )
    if findings.several_models:
        yield (
            "AUROCs and ROC curves rank patients within a fold, since each fold's model has its own scale, and are "
            "averaged over folds with Mantel-Haenszel weights."
        )
    if findings.target.positive is None:
        yield "Metrics are means over the classes, each against the rest."
    if declined := sum(findings.declined.values()):
        yield f"The model gave no answer for {findings.counted(declined, 'image')}, which the main scores leave out."
    yield (
        "Intervals are at 95%, with the patient as the unit: Clopper-Pearson for proportions, and for the AUROC "
        "Newcombe's score interval, widened to DeLong's variance where that was larger."
    )
    if findings.several_models:
        yield (
            "Folds share training patients, so that variance was multiplied by a factor that falls from 2 at an AUROC "
            "of 0.5 to 1 at 0.9."
        )
