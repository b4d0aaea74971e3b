"""What a training or an evaluation hands over to be recorded, whatever the kind of model."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from colpo_core.cohorts.experiment import Experiment
from colpo_core.evaluation.intervals import Estimate
from colpo_core.models.classifier import Classifier, State
from colpo_core.registry.loading import Loaded
from colpo_core.report.card import model_card
from colpo_core.report.cautions import cautions
from colpo_core.report.findings import Findings
from colpo_core.report.options import StudyOptions
from colpo_core.report.page import write_report
from colpo_core.runs.gallery import explain_few

Fold = tuple[int, int]  # the repeat, and the fold within it


@dataclass(frozen=True)
class Reporting:
    """What the user asks of a run's report."""

    anonymous: bool = False
    study: StudyOptions = field(default_factory=StudyOptions)


@dataclass(frozen=True)
class Outcome:
    experiment: Experiment  # with the images that took part, and the recipe as it was applied
    metrics: dict[str, Estimate]  # by patient
    declined: dict[str, int]  # images, by label
    cautions: Sequence[tuple[str, str]]
    write_report: Callable[[Path], None]
    anonymous: bool
    findings: Findings | None = None  # of a model that predicts classes
    model: Classifier | None = None  # to register
    card: str = ""
    fold_states: Mapping[Fold, State] = field(default_factory=dict)
    feature_sets: Sequence[str] = ()
    parent: Loaded | None = None  # the model that this one was adapted from


def outcome_of(
    experiment: Experiment,
    findings: Findings,
    model: Classifier | None = None,
    fold_states: Mapping[Fold, State] | None = None,
) -> Outcome:
    """The outcome of predicting classes. A trained model's report also explains a few held-out photos."""

    def write(folder: Path) -> None:
        shown = model and fold_states and not findings.anonymous
        gallery = explain_few(findings, experiment.cohort, model, fold_states, folder) if shown else ()  # type: ignore[arg-type]
        write_report(findings, folder, gallery)

    scores = findings.metrics, findings.declined, cautions(findings)
    card = model_card(findings) if model else ""
    return Outcome(experiment, *scores, write, findings.anonymous, findings, model, card, fold_states or {})
