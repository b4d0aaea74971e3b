"""The few explanations that every run comes with."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path

import pandas as pd

from colpo_core.cohorts.cohort import Cohort
from colpo_core.explanations.frame import Frame, file_name
from colpo_core.explanations.methods import choose_methods
from colpo_core.explanations.overlay import encoded
from colpo_core.explanations.scoring import on_cervix
from colpo_core.explanations.subject import Subject
from colpo_core.imaging.decode import BadImage
from colpo_core.models.classifier import Classifier, State
from colpo_core.report.findings import Findings
from colpo_core.report.gallery import GalleryEntry

EXAMPLES, ERRORS = 4, 4
LONGEST_SIDE = 384


def explain_few(
    findings: Findings, cohort: Cohort, model: Classifier, states: Mapping[tuple[int, int], State], folder: Path
) -> list[GalleryEntry]:
    """Explain a few held-out images and the most confident errors, each by its fold's model.

    Their overlays and maps are also written to `folder`/explanations.
    """
    entries, model_of = [], cache(lambda fold: replace(model, state=states[0, fold]))
    for row in _chosen(findings).to_dict("records"):
        try:
            data = cohort.sources[row["dataset"]].read({"image_id": row["image_id"], "paths": [row["path"]]})
        except BadImage:  # the run needed only its stored features
            continue
        shown = _pictures(model_of(row["fold"]), data, row["image_id"], folder / "explanations")
        known = (row[name] for name in ("image_id", "path", "patient", "label", "predicted", "probability", "kind"))
        entries.append(GalleryEntry(*known, *shown))  # type: ignore[call-arg]
    return entries


def _chosen(findings: Findings) -> pd.DataFrame:
    """One image for each patient. Examples are taken from each class in turn, by hash and not for their looks."""
    rows = findings.predictions
    rows = rows[(rows.repeat == 0) & rows.predicted.notna()]
    numbers = findings.target.numbers(rows.predicted)
    rows = rows.assign(probability=[float(row[n]) for row, n in zip(rows.probabilities, numbers, strict=True)])
    wrong = rows.label != rows.predicted
    errors = rows[wrong].sort_values("probability", ascending=False).drop_duplicates("fold_group")
    right = rows[~wrong].sort_values("image_id").drop_duplicates("fold_group")
    examples = right.assign(turn=right.groupby("label").cumcount()).sort_values(["turn", "label"])
    return pd.concat([examples.head(EXAMPLES).assign(kind="example"), errors.head(ERRORS).assign(kind="error")])


def _pictures(model: Classifier, data: bytes, image_id: str, folder: Path) -> tuple[dict[str, bytes], float | None]:
    """The photo and its overlay by caption, and the share of the map that lies on the cervix."""
    frame = Frame.of(data, model, LONGEST_SIDE)
    pictures, (method,) = {"photo": encoded(frame.photo)}, choose_methods(model)
    if method.sampled:  # it would take longer than the training did
        return pictures, None
    subject = Subject(model, frame.prepared.pixels, model.target.finding)
    found = method.attribute(subject)
    files, lying = frame.files(method, subject, found), on_cervix(found.map, subject.pixels)
    folder.mkdir(parents=True, exist_ok=True)
    for ending, content in files.items():
        (folder / file_name(image_id, method.name, subject.explained, ending)).write_bytes(content)
    caption = f"{method.name}: yellow speaks for {model.target.classes[subject.explained]}"
    return pictures | {caption: files["overlay.jpg"]}, lying.share if lying else None
