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
from colpo_core.review.problems import Problems, pairs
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
    found, rejected = Problems.of(library, catalog), catalog.dataset[REJECTED]
    counts = {
        "copies": len(found.copies),
        "conflicts": len(found.shared) + len(found.visits),
        "rejected": len(rejected),
    }
    shown: str = show or next((kind for kind, count in counts.items() if count), "copies")
    paging = Paging.of(page, counts[shown])
    content: dict[str, Any] = {"pairs": [], "visits": [], "rejected": []}
    if shown == "rejected":
        content["rejected"] = rejected[paging.rows].to_pylist()
    else:
        content["pairs"] = pairs(library, catalog, (found.copies if shown == "copies" else found.shared)[paging.rows])
    if shown == "conflicts":  # the visits come after the pairs
        start, stop = (max(0, end - len(found.shared)) for end in (paging.rows.start, paging.rows.stop))
        visits = found.visits[start:stop]
        cases = describe(library, source, source.cases.case_id.argsort().to_numpy()[visits.case_id], asking.reviewer)
        content["visits"] = list(zip(cases, visits.target, strict=True))
    return asking.page("problems.html", catalog=catalog, shown=shown, counts=counts, paging=paging, **content)


@router.get("/datasets/{name}/photos/{image_id}")
def photo(asking: Asking, name: str, image_id: str, size: Size = "full") -> Response:
    return Response(asking.services.jpeg(asking.library.catalog(name), image_id, size), media_type="image/jpeg")


def _load(asking: Context, run_id: str) -> None:
    """Read the newest run and its features while she chooses. A failure is told if she opens it."""
    with suppress(UserError, OSError):
        asking.services.similar.index(asking.library.source("runs", run_id))
