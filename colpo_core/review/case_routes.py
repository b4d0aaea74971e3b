"""The list of cases, one case, and what is laid over its photos."""

from __future__ import annotations

from typing import Annotated

import numpy as np
from fastapi import APIRouter, Query
from fastapi.responses import Response

from colpo_core.review.cases import MASKS, Case, Photo, describe
from colpo_core.review.catalog import Catalog, NotFound
from colpo_core.review.filters import Filter, select
from colpo_core.review.library import Kind
from colpo_core.review.pages import PER_PAGE, Asking, Hidden, Paging
from colpo_core.review.pictures import map_layer, outline_layer
from colpo_core.review.sources import Source

router = APIRouter()
CASE = "/{kind}/{name}/cases/{key}"


@router.get("/{kind}/{name}")
def cases(asking: Asking, kind: Kind, name: str, asked: Annotated[Filter, Query()]) -> Response:
    source, wanted = asking.library.source(kind, name), asked.allowed(asking.reviewer)
    order, kept = select(asking.library, source, wanted, asking.reviewer)
    paging = Paging.of(wanted.page, int(kept.sum()))
    rows = order[kept[order]][paging.rows]
    shown = "outcome" in source.cases and not asking.reviewer.blind
    return asking.page(
        "cases.html",
        source=source,
        wanted=wanted,
        column=wanted.column(source),
        outcomes=source.cases.outcome.value_counts().to_dict() if shown else {},
        paging=paging,
        cases=describe(asking.library, source, rows, asking.reviewer),
        moved=_moved(source, rows),
    )


@router.get(CASE)
def case(asking: Asking, kind: Kind, name: str, key: str, asked: Annotated[Filter, Query()]) -> Response:
    (source, row, found), wanted = asking.case(kind, name, key), asked.allowed(asking.reviewer)
    order, kept = select(asking.library, source, wanted, asking.reviewer)
    # Her own verdict may have taken this case out of the filter, so its neighbours go by its place among all.
    place = int(np.flatnonzero(order == row)[0])
    before, after = (rows[kept[rows]] for rows in (order[:place], order[place + 1 :]))
    previous, following = (
        f"{source.address}/cases/{source.keys[rows[0]]}{wanted.query()}" if len(rows) else None
        for rows in (before[::-1], after)
    )
    column = wanted.column(source)
    return asking.page(
        "case.html",
        source=source,
        case=found,
        column=column,
        choices=_with_keys(source.choices(found.dataset, column)),
        masks=MASKS,
        place=len(before) + 1 if kept[row] else None,
        count=int(kept.sum()),
        previous=previous,
        following=following,
        listing=source.address + wanted.query(page=len(before) // PER_PAGE + 1),
        query=wanted.query(),
        moved=_moved(source, [row]),
    )


@router.get(CASE + "/similar")
def similar(asking: Asking, kind: Kind, name: str, key: str, asked: Annotated[Filter, Query()]) -> Response:
    asking.require_sight("similar cases")
    source = asking.library.source(kind, name)
    nearest = dict(asking.services.similar.to(source, source.find(key)))
    found = zip(describe(asking.library, source, list(nearest), asking.reviewer), nearest.values(), strict=True)
    return asking.page("similar.html", found=list(found), column=asked.column(source), query=asked.query())


@router.get(CASE + "/outlines/{image_id}")
def outline(asking: Asking, kind: Kind, name: str, key: str, image_id: str) -> Response:
    source, _, found = asking.case(kind, name, key)
    return Response(outline_layer(source.catalogs[found.dataset], _seen(found, image_id)), media_type="image/png")


@router.get(CASE + "/maps/{image_id}")
def evidence(asking: Asking, kind: Kind, name: str, key: str, image_id: str) -> Response:
    source, _, found = asking.case(kind, name, key)
    values = asking.services.models.held_out_map(source.run, source.catalogs[found.dataset], _seen(found, image_id))
    return Response(map_layer(values), media_type="image/png")


def _with_keys(choices: list[str]) -> dict[str, str | None]:
    """The digits that choose each value. Where values are numbers, a number means itself and never a place."""
    if any(value.isdecimal() for value in choices):
        return {value: value if value.isdecimal() else None for value in choices}
    return {value: str(place) for place, value in enumerate(choices, start=1)}


def _seen(found: Case, image_id: str) -> Photo:
    if found.hidden:
        raise Hidden("Give your reading first.")
    if photo := found.photo(image_id):
        return photo
    raise NotFound("The case has no such photo.")


def _moved(source: Source, rows: np.ndarray | list[int]) -> list[Catalog]:
    """The datasets in which none of these cases' first photos is where it was."""
    chosen, moved = source.cases.iloc[rows], []
    for name, catalog in source.catalogs.items():
        positions = np.flatnonzero(np.isin(catalog.case_ids, chosen.case_id[chosen.dataset == name]))
        if not catalog.is_reachable(catalog.keys["path"].take(positions[:5]).to_pylist()):
            moved.append(catalog)
    return moved
