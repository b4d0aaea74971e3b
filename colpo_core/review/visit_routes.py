"""Trying a visit. Its photos come as JSON, since the parts of a form would be spooled to the disk."""

from __future__ import annotations

from base64 import b64encode
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pandas as pd
from fastapi import APIRouter
from fastapi.responses import Response
from pydantic import Base64Bytes, BaseModel, Field

from colpo_core.datasets.views import VIEWS
from colpo_core.imaging.decode import BadImage
from colpo_core.models.cases import Cases
from colpo_core.review.catalog import NotFound
from colpo_core.review.guards import MOST_VISIT_BYTES, VISIT
from colpo_core.review.models import NoMaps, quick_map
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
    classifier, photos, no_maps = _classifier(asking, visit.model), [], None
    with asking.services.models.turn:
        count, views = len(visit.photos), [one.view for one in visit.photos]
        cases = Cases.of(count, [0] * count, views, pd.DataFrame([visit.clinical] * count))
        answers = classifier.predict([one.content for one in visit.photos], cases)
        for dropped, own in zip(visit.photos, answers, strict=True):
            shown: dict[str, Any] = {"name": dropped.name, "view": dropped.view, "answer": own}
            shown |= {"picture": None, "map": None}
            with suppress(BadImage):  # its answer says why
                shown["picture"] = b64encode(as_jpeg(dropped.content, "screen")).decode()
            try:
                if own.label:
                    shown["map"] = b64encode(map_layer(quick_map(classifier, dropped.content))).decode()
            except NoMaps as error:
                no_maps = str(error)
            photos.append(shown)
    first = answers[0]
    fused = replace(first, label=first.case_label, probabilities=first.case_probabilities, reason=first.case_reason)
    found = {"answer": fused, "threshold": classifier.threshold}
    return asking.page("answer.html", target=classifier.target, photos=photos, no_maps=no_maps, **found)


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
