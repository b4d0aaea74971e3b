"""A case as one reviewer may see it. In blind mode, what she may not see never reaches a template."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from colpo_core.datasets.targets import in_order
from colpo_core.datasets.words import natural_key
from colpo_core.review.answers import Answer
from colpo_core.review.catalog import records
from colpo_core.review.library import Library
from colpo_core.review.sources import Source
from colpo_core.store.verdicts import unblinding

VIEW_ORDER = ("saline", "green", "acetic", None, "iodine", "other")  # that of an examination
MASKS = {"lesion_mask": "lesion", "cervix_mask": "cervix"}


@dataclass(frozen=True)
class Reviewer:
    name: str  # empty until she has given one
    blind: bool


@dataclass(frozen=True)
class Photo:
    image_id: str
    view: str | None
    width: int
    height: int
    unusable: bool  # by a standing verdict
    path: str | None = None
    labels: dict[str, str] = field(default_factory=dict)
    quality: dict[str, float] = field(default_factory=dict)
    masks: dict[str, str] = field(default_factory=dict)  # the file of each column of MASKS that has one
    held_out: dict[str, Any] | None = None  # its row of the run


@dataclass(frozen=True)
class Case:
    address: str
    dataset: str
    name: str
    photos: list[Photo]
    hidden: bool = False  # she is blind, and has not given her reading
    site: str | None = None
    labels: dict[str, list[str]] = field(default_factory=dict)  # several values where its photos disagree
    answer: Answer | None = None
    verdicts: list[dict[str, Any]] = field(default_factory=list)  # one row of the log for each, newest first

    @property
    def standing(self) -> list[dict[str, Any]]:
        return [verdict for verdict in self.verdicts if verdict["status"] == "standing"]

    @property
    def first_shown(self) -> Photo:
        """The first photo that the model answered, or else the first acetic one."""
        return max(self.photos, key=lambda one: (bool((one.held_out or {}).get("predicted")), one.view == "acetic"))

    def photo(self, image_id: str) -> Photo | None:
        return next((photo for photo in self.photos if photo.image_id == image_id), None)


def describe(library: Library, source: Source, rows: Sequence[int] | np.ndarray, reviewer: Reviewer) -> list[Case]:
    """The cases in these rows of the source."""
    chosen, found = records(source.cases.iloc[rows]), {}
    for name, catalog in source.catalogs.items():
        cases = [case for case in chosen if case["dataset"] == name]
        case_ids, log = [case["case_id"] for case in cases], library.verdicts(catalog)
        photos, log = catalog.photos(case_ids), log[log.case_id.isin(case_ids)]
        seen, said = set(log.case_id[unblinding(log, reviewer.name)]), records(log)
        for case in cases:
            own = ([row for row in all_rows if row["case_id"] == case["case_id"]] for all_rows in (photos, said))
            whole = _case(source, case, *own)
            found[case["key"]] = _blinded(whole) if reviewer.blind and case["case_id"] not in seen else whole
    return [found[case["key"]] for case in chosen]


def case_name(row: dict[str, Any]) -> str:
    name = f"Patient {row['patient']}" if row["patient"].isdecimal() else row["patient"]
    return f"{name}, visit {row['visit']}" if row["visit"] else name


def _case(source: Source, case: dict[str, Any], rows: list[dict[str, Any]], log: list[dict[str, Any]]) -> Case:
    run, dataset = source.run, case["dataset"]
    unusable = {row["position"] for row in log if (row["verdict"], row["status"]) == ("unusable", "standing")}
    photos = [
        Photo(
            **{name: row[name] for name in ("image_id", "view", "width", "height", "path", "labels")},
            unusable=row["position"] in unusable,
            quality={name: row[name] for name in ("blur", "glare", "exposure") if row[name] is not None},
            masks={column: row[column] for column in MASKS if row[column]},
            held_out=run.photo(dataset, row["position"]) if run else None,
        )
        for row in sorted(rows, key=lambda row: (VIEW_ORDER.index(row["view"]), natural_key(row["path"])))
    ]
    columns = sorted({column for row in rows for column in row["labels"]})
    verdicts = {row["number"]: row for row in reversed(log) if row["verdict"] != "undo"}
    return Case(
        f"{source.address}/cases/{case['key']}",
        dataset,
        case_name(case),
        photos,
        site=case["site"],
        labels={one: in_order({row["labels"][one] for row in rows if one in row["labels"]}) for one in columns},
        answer=run.answer(case) if run else None,
        verdicts=list(verdicts.values()),
    )


def _blinded(case: Case) -> Case:
    """A name or a path may hold the label, as in class folders, and an outline shows that there is a lesion."""
    photos = [Photo(photo.image_id, photo.view, photo.width, photo.height, photo.unusable) for photo in case.photos]
    return Case(case.address, case.dataset, f"Case {case.address[-6:]}", photos, hidden=True)
