"""Giving, undoing, listing and exporting verdicts. An answer of 200 means that the commit is on disk."""

from __future__ import annotations

import io

import pyarrow as pa
from fastapi import APIRouter
from fastapi.responses import Response
from pydantic import BaseModel, Field

from colpo_core.datasets.words import column_name, quoted
from colpo_core.errors import UserError
from colpo_core.maintenance.export_formats import write_csv
from colpo_core.review.cases import Case, case_name
from colpo_core.review.catalog import records
from colpo_core.review.filters import Filter
from colpo_core.review.library import Kind
from colpo_core.review.pages import Asking, Context, Hidden, Paging
from colpo_core.store import verdicts
from colpo_core.store.verdicts import READING, Verdict, add_verdict, reviewer_keys, undo_verdict

router = APIRouter()


class Said(BaseModel):
    verdict: verdicts.Kind
    target: str = ""
    value: str | None = None
    image_id: str | None = None  # of the photo that is unusable
    note: str = Field("", max_length=2000)
    labels: list[str] | None = None  # the values of the target that the page showed


@router.post("/{kind}/{name}/cases/{key}/verdicts")
def give(asking: Asking, kind: Kind, name: str, key: str, said: Said) -> dict[str, int]:
    reviewer, (source, row, case) = _name(asking), asking.case(kind, name, key)
    column = Filter(target=said.target).column(source)
    _check(said, case, column, source.choices(case.dataset, column))
    photos = source.catalogs[case.dataset].photos([source.cases.case_id.iloc[row]])
    if said.verdict == "unusable":
        photos, column = [photo for photo in photos if photo["image_id"] == said.image_id], None
    value = said.value if said.verdict in ("wrong", "reading") else None
    run_id = source.run.id if source.run else None
    verdict = Verdict(reviewer, said.verdict, column, value, said.note.strip() or None, case.hidden, run_id)
    photos = [photo | {"label": photo["labels"].get(column)} for photo in photos]
    return {"number": add_verdict(asking.services.workspace, case.dataset, verdict, photos)}


@router.post("/datasets/{name}/verdicts/{number}/undo")
def undo(asking: Asking, name: str, number: int) -> dict[str, int]:
    return {"number": undo_verdict(asking.services.workspace, asking.library.catalog(name).name, number, _name(asking))}


@router.get("/datasets/{name}/verdicts")
def history(asking: Asking, name: str, page: int = 1) -> Response:
    asking.require_sight("the list of verdicts")
    log = asking.library.verdicts(catalog := asking.library.catalog(name))
    log = log[log.verdict != "undo"].drop_duplicates("number")[::-1]
    paging, readings = Paging.of(page, len(log)), log[(log.verdict == "reading") & (log.status == "standing")]
    readers = [f"{READING}{key}" for key in sorted(set(reviewer_keys(readings)))]
    rows = [
        row | {"name": case_name(row), "key": catalog.cases.key.iloc[row["case_id"]] if row["case_id"] >= 0 else None}
        for row in records(log[paging.rows])
    ]
    return asking.page("verdicts.html", catalog=catalog, verdicts=rows, readers=readers, paging=paging)


@router.get("/datasets/{name}/verdicts.csv")
def export(asking: Asking, name: str) -> Response:
    asking.require_sight("the list of verdicts")
    log = asking.library.verdicts(asking.library.catalog(name)).drop(columns=["position", "case_id"])
    file = io.BytesIO()
    write_csv(pa.Table.from_pandas(log, preserve_index=False).to_reader(), file)
    content = file.getvalue().decode().encode("utf-8-sig")  # Excel needs the mark to read UTF-8
    return Response(content, media_type="text/csv", headers={"content-disposition": "attachment"})


def _name(asking: Context) -> str:
    if not column_name(asking.reviewer.name):
        raise UserError("Enter your name at the top of the page. It is kept with each verdict.")
    return asking.reviewer.name


def _check(said: Said, case: Case, column: str | None, choices: list[str]) -> None:
    """The page may be older than an ingest, or than a change of blind mode in another tab."""
    if said.verdict == "unusable":
        if not case.photo(said.image_id or ""):
            raise UserError("The case has no such photo. Open it again.")
        return
    if said.verdict == "reading" and not case.hidden:
        raise UserError("This case is no longer hidden from you, so a reading would not be blind. Open it again.")
    if said.verdict != "reading" and case.hidden:
        raise Hidden("Blind mode is on, and asks for your reading first. Open the case again.")
    labels = case.labels.get(column or "", [])
    if not case.hidden and said.labels not in (None, labels):
        raise UserError("The label has changed since this page was opened. Open the case again.")
    if said.verdict == "right" and len(labels) != 1:
        raise UserError("The case has no single label that could be right. Say what it should be.")
    if (said.verdict == "wrong" or (said.verdict == "reading" and said.value)) and said.value not in choices:
        raise UserError(f"Choose one of {quoted(choices)}." if choices else "There is no label column to correct.")
    if said.verdict == "wrong" and [said.value] == labels:
        raise UserError(f'The label is "{said.value}" already. Choose another, or say that it is right.')
