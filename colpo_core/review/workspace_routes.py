"""The first page, a dataset's problems, and its photos."""

from __future__ import annotations

from contextlib import suppress
from typing import Any, Literal

from fastapi import APIRouter, BackgroundTasks
from fastapi.responses import Response

from colpo_core.errors import UserError
from colpo_core.review.cases import describe
from colpo_core.review.pages import Asking, Context, Paging
from colpo_core.review.pictures import Size
from colpo_core.review.problems import copies, pairs
from colpo_core.store.catalog import dataset_ledger, descriptions
from colpo_core.store.tables import IMAGES, REJECTED

router = APIRouter()


@router.get("/")
def home(asking: Asking, later: BackgroundTasks) -> Response:
    workspace, library = asking.services.workspace, asking.library
    datasets = [
        (name, about, sum(file.rows for file in library.now(dataset_ledger(workspace, name)).files(IMAGES)))
        for name, about in descriptions(workspace).items()
    ]
    if runs := library.runs():
        later.add_task(_load, asking, runs[0][0])
    return asking.page("home.html", workspace=workspace.root, datasets=datasets, runs=runs)


@router.get("/datasets/{name}/problems")
def problems(
    asking: Asking, name: str, show: Literal["copies", "conflicts", "rejected"] | None = None, page: int = 1
) -> Response:
    asking.require_sight("a dataset's problems")
    library, source = asking.library, asking.library.source("datasets", name)
    catalog = source.catalogs[name]
    found = {
        "copies": copies(library, catalog),
        "conflicts": asking.services.conflicts(catalog),
        "rejected": catalog.dataset[REJECTED],
    }
    shown: str = show or next((kind for kind, rows in found.items() if len(rows)), "copies")
    paging = Paging.of(page, len(found[shown]))
    rows = found[shown][paging.rows]
    items: list[Any]
    if shown == "conflicts":
        cases = describe(library, source, source.cases.case_id.argsort().to_numpy()[rows.case_id], asking.reviewer)
        items = list(zip(cases, rows.target, strict=True))
    else:
        items = pairs(library, catalog, rows) if shown == "copies" else rows.to_pylist()
    counts = {kind: len(rows) for kind, rows in found.items()}
    return asking.page("problems.html", catalog=catalog, shown=shown, counts=counts, paging=paging, items=items)


@router.get("/datasets/{name}/photos/{image_id}")
def photo(asking: Asking, name: str, image_id: str, size: Size = "full") -> Response:
    return Response(asking.services.jpeg(asking.library.catalog(name), image_id, size), media_type="image/jpeg")


def _load(asking: Context, run_id: str) -> None:
    """Read the newest run and its features while she chooses. A failure is told if she opens it."""
    with suppress(UserError, OSError):
        asking.services.similar.index(asking.library.source("runs", run_id))
