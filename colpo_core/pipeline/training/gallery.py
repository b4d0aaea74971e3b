"""The few explanations that every run comes with."""

from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from colpo_core.explanations.frame import Frame, file_name
from colpo_core.explanations.methods import choose_methods
from colpo_core.explanations.overlay import encoded
from colpo_core.explanations.subject import Subject
from colpo_core.imaging.decode import BadImage
from colpo_core.models.classifier import Classifier
from colpo_core.pipeline.learners.learner import Learner
from colpo_core.pipeline.learners.validation import Validated
from colpo_core.report.findings import Findings
from colpo_core.report.gallery import GalleryEntry

EXAMPLES, ERRORS = 4, 4
LONGEST_SIDE = 384


def explain_few(findings: Findings, validated: Validated, learner: Learner, folder: Path) -> list[GalleryEntry]:
    """Held-out images and the most confident errors, each explained by its fold's model.

    Their overlays and maps are also written to `folder`/explanations. An anonymous run gets none.
    """
    if findings.anonymous:
        return []
    states = {s.fold: fit.state for s, fit in zip(validated.splits, validated.fits, strict=True) if s.repeat == 0}
    model_of = cache(lambda fold: learner.classifier(states[fold]))
    entries = []
    for row in _chosen(findings).to_dict("records"):
        try:
            data = learner.cohort.photos.read({"image_id": row["image_id"], "paths": [row["path"]]})
        except BadImage:  # the run needed only its stored features
            continue
        pictures = _pictures(model_of(row["fold"]), data, row, folder / "explanations")
        known = (row[name] for name in ("image_id", "path", "patient", "label", "predicted", "probability", "kind"))
        entries.append(GalleryEntry(*known, pictures))  # type: ignore[call-arg]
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


def _pictures(classifier: Classifier, data: bytes, row: Any, folder: Path) -> dict[str, bytes]:
    frame = Frame.of(data, classifier.preprocessing, LONGEST_SIDE)
    pictures, (method,) = {"photo": encoded(frame.photo)}, choose_methods(classifier)
    if method.sampled:  # it would take longer than the training did
        return pictures
    explained = classifier.target.classes.index(row["predicted"])
    files = frame.files(method, method.attribute(Subject(classifier, frame.prepared.pixels, explained)))
    folder.mkdir(parents=True, exist_ok=True)
    for ending, content in files.items():
        (folder / file_name(row["image_id"], method.name, explained, ending)).write_bytes(content)
    return pictures | {f"{method.name}: yellow speaks for {row['predicted']}": files["overlay.jpg"]}
