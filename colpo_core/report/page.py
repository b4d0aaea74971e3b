"""The study report of a run."""

from collections.abc import Sequence
from pathlib import Path

import yaml

from colpo_core.evaluation.intervals import Estimate
from colpo_core.report.cautions import cautions
from colpo_core.report.document import Document, Plot, Section
from colpo_core.report.drawing import drawn, styled
from colpo_core.report.figures import pca, training_curves
from colpo_core.report.findings import Findings
from colpo_core.report.gallery import GalleryEntry
from colpo_core.report.headline import headline
from colpo_core.report.kept import Kept
from colpo_core.report.methods import methods, study_methods
from colpo_core.report.redact import model_without_path, without_paths
from colpo_core.report.rendering import write_csv, write_document
from colpo_core.report.sections.calibration import calibration
from colpo_core.report.sections.checklist import checklist
from colpo_core.report.sections.participants import participants
from colpo_core.report.sections.performance import by_class, performance, stability
from colpo_core.report.sections.readers import reader_sentence, readers
from colpo_core.report.sections.referrals import referrals
from colpo_core.report.sections.subgroups import subgroup_sentence, subgroups

MOST_SUMMARISED = 3  # readers, and subgroups, on the first screen


def write_report(
    findings: Findings, folder: Path, gallery: Sequence[GalleryEntry] = (), kept: Kept | None = None
) -> None:
    """Write the page, the Word file, `figures/` and `tables/` into `folder`. `kept` comes from an earlier report."""
    kept = kept or Kept()
    with styled():
        sections = [
            Section("Methods", [methods(findings), study_methods(findings)]),
            participants(findings),
            performance(findings, kept),
            *(make(findings) for make in (calibration, referrals, readers, subgroups)),
            stability(findings),
            _features(findings, kept),
            checklist(findings),
        ]
    document = Document(
        _kind(findings),
        findings.target.name,
        findings.dataset,
        headline(findings),
        cautions(findings),
        [section for section in sections if section],
        summary(findings),
    )
    recipe = yaml.safe_dump(
        without_paths(findings.recipe.model_dump(mode="json")),
        sort_keys=False,
        allow_unicode=True,
        default_flow_style=None,
    )
    write_document(
        document,
        folder,
        "report.html",
        findings=findings,
        gallery=() if findings.anonymous else gallery,
        kept_gallery="" if findings.anonymous else kept.gallery,
        recipe="" if findings.external else recipe,
    )
    _write_by_class(findings, folder / "metrics_by_class.csv")


def summary(findings: Findings, most: int | None = MOST_SUMMARISED) -> list[str]:
    """A sentence on each reader and each subgroup."""
    return [
        *(reader_sentence(findings, name) for name in list(findings.study.readers)[:most]),
        *(subgroup_sentence(findings, name) for name in list(findings.study.subgroups)[:most]),
    ]


def _kind(findings: Findings) -> str:
    if findings.external:
        return "predictions from elsewhere"
    if findings.evaluated:
        return f"evaluation of {model_without_path(findings.evaluated)}"
    return f"validation of the recipe {findings.recipe_name}"


def _features(findings: Findings, kept: Kept) -> Section:
    components = drawn(pca(findings.embeddings, findings.target)) if findings.embeddings else kept.figures.get("pca")
    curves = drawn(training_curves(findings.folds)) or kept.figures.get("training")
    shares = "Of the standardised features of held-out images, with each component's share of the variance."
    lines = (
        f"One pair of lines for each network{findings.in_first_repeat}. Validation patients come from the training "
        "side, and are not those scored."
    )
    plots = [
        Plot(components, "pca", "Principal components.", shares),
        Plot(curves, "training", "Training curves.", lines),
    ]
    return Section("Features and training" if curves else "Features", plots)


def _write_by_class(findings: Findings, file: Path) -> None:
    patients, images = by_class(findings, "patient"), by_class(findings, "image")
    rows = [
        [level, *(cell.value if isinstance(cell, Estimate) else cell for cell in row)]
        for level, table in (("patient", patients), ("image", images))
        for row in table.rows
    ]
    write_csv(file, [["level", "class", "count", *(name.lower() for name in images.header[2:])], *rows])
