"""The methods paragraph, written from the recipe."""

from collections.abc import Iterator

from colpo_core.datasets.words import counted
from colpo_core.report.findings import Findings
from colpo_core.report.model_description import describe_model
from colpo_core.report.redact import model_without_path
from colpo_core.report.wording import listed


def methods(findings: Findings) -> str:
    model = describe_model(findings.recipe, findings.target)
    return " ".join([*_data(findings), model, describe_validation(findings)])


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
        f"{counted(images.case_id.nunique(), findings.unit)} from the dataset {findings.dataset} to predict "
        f"{target.name} ({listed(target.classes, 'or')}){positive}."
    )


def _validation(findings: Findings) -> Iterator[str]:
    recipe = findings.recipe
    if findings.evaluated:
        yield f"The model ({model_without_path(findings.evaluated)}) had been trained beforehand, and was not changed."
        yield f"Patients whom it had seen, or whose photos it had seen, were left out ({findings.overlap:,})."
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
        yield f"A reserved test set of {counted(findings.reserved, 'patient')} took no part."


def _scoring(findings: Findings) -> Iterator[str]:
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
        yield f"The model declined {counted(declined, 'image')} as unusable or unfamiliar, which no score includes."
    yield (
        "Intervals are at 95%, with the patient as the unit: Clopper-Pearson for proportions, and for the AUROC "
        "Newcombe's score interval, widened to DeLong's variance where that was larger."
    )
