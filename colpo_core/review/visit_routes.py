"""Trying a visit. Its photos come as JSON, since the parts of a form would be spooled to the disk."""

from __future__ import annotations

from base64 import b64encode
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import pandas as pd
from fastapi import APIRouter
from fastapi.responses import Response
from pydantic import Base64Bytes, BaseModel, Field

from colpo_core.datasets.views import VIEWS
from colpo_core.imaging.decode import BadImage
from colpo_core.models.cases import Answer, Cases
from colpo_core.review.answers import EVEN
from colpo_core.review.catalog import NotFound
from colpo_core.review.guards import MOST_VISIT_BYTES, VISIT
from colpo_core.review.models import has_quick_maps, quick_map
from colpo_core.review.pages import Asking, Context
from colpo_core.review.pictures import as_jpeg, map_layer

if TYPE_CHECKING:
    from colpo_core.maintenance.versions import Version
    from colpo_core.models.classifier import Classifier

router = APIRouter()
MOST_PHOTOS = 16


class Dropped(BaseModel):
    name: str = Field(max_length=255)
    view: str | None = Field(None, max_length=50)
    content: Base64Bytes


class Visit(BaseModel):
    model: str
    photos: list[Dropped] = Field(min_length=1, max_length=MOST_PHOTOS)
    clinical: dict[str, str] = {}


@router.get(VISIT)
def form(asking: Asking) -> Response:
    limits = {"most_photos": MOST_PHOTOS, "most_bytes": MOST_VISIT_BYTES}
    return asking.page("visit.html", versions=_versions(asking), views=VIEWS, **limits)


@router.get(f"{VISIT}/clinical")
def clinical_fields(asking: Asking, model: str) -> Response:
    return asking.page("clinical.html", columns=_classifier(asking, model).clinical)


@router.post(VISIT)
def answer(asking: Asking, visit: Visit) -> Response:
    classifier, count = _classifier(asking, visit.model), len(visit.photos)
    cases = Cases.of(count, [0] * count, [one.view for one in visit.photos], pd.DataFrame([visit.clinical] * count))
    with asking.services.models.turn:
        answers = classifier.predict([one.content for one in visit.photos], cases)
        photos = [_shown(classifier, *photo) for photo in zip(visit.photos, answers, strict=True)]
    target, threshold = classifier.target, classifier.threshold
    return asking.page(
        "answer.html",
        target=target,
        answer=answers[0],
        threshold=EVEN if threshold is None and target.positive else threshold,
        photos=photos,
        has_maps=has_quick_maps(classifier),
    )


def _shown(classifier: Classifier, dropped: Dropped, answer: Answer) -> dict[str, Any]:
    """A photo with its picture and its map in base64, so that the page has nothing to fetch later."""
    shown: dict[str, Any] = {"name": dropped.name, "answer": answer, "picture": None, "map": None}
    with suppress(BadImage):  # its answer says why
        shown["picture"] = b64encode(as_jpeg(dropped.content, "screen")).decode()
    if answer.label and has_quick_maps(classifier):
        shown["map"] = b64encode(map_layer(quick_map(classifier, dropped.content))).decode()
    return shown


def _versions(asking: Context) -> list[Version]:
    """Champions first, and then the newest version of each model."""
    from colpo_core.maintenance.versions import list_models

    found = [one for one in list_models(workspace=asking.services.workspace) if one.target]
    return sorted(found, key=lambda one: (not one.aliases, one.synthetic, one.name, -one.version))


def _classifier(asking: Context, model: str) -> Classifier:
    """A request names a registered version, and never a folder or an address."""
    if model not in [one.model for one in _versions(asking)]:
        raise NotFound("That model is not registered. Reload the page, and choose another.")
    return asking.services.models.registered(model)
