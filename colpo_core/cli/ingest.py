"""`colpo ingest` and `colpo download`."""

from __future__ import annotations

import dataclasses
import shlex
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

import click

import colpo_core
from colpo_core.cli.common import command, options, printable, table
from colpo_core.datasets.words import counted

if TYPE_CHECKING:
    from colpo_core.ingestion.download import Downloaded
    from colpo_core.ingestion.ingest import Ingested

SHOWN = 10
COLUMNS = {
    "path": "image paths",
    "patient": "patient identifiers",
    "visit": "visits",
    "view": "views",
    "site": "sites",
    "cervix-mask": "cervix masks",
    "lesion-mask": "lesion masks",
}

ingest_options = options(
    click.option("--name", help="The dataset's name. Default: that of the folder or sheet."),
    click.option("--labels", metavar="SHEET", help="A sheet with a row per image, visit or patient."),
    click.option("--worksheet", metavar="TITLE", help="The worksheet to read, if a workbook has several."),
    *(
        click.option(f"--{role}-column", metavar="TITLE", help=f"The column of {holds}, or 'none'.")
        for role, holds in COLUMNS.items()
    ),
    click.option(
        "--patient-pattern",
        metavar="PATTERN",
        help="Where a path holds the patient: '{site}/{patient}/', '{patient}_*' or a regular expression.",
    ),
    click.option(
        "--each-image-a-patient/--no-each-image-a-patient",
        default=None,
        help="State that no two images show the same woman.",
    ),
    click.option(
        "--shared-ids/--no-shared-ids",
        default=None,
        help="State that an identifier means the same woman at every site and in every class folder.",
    ),
    *(
        click.option(
            f"--{region}-mask-value",
            metavar="VALUE",
            help=f"The {region}'s value in masks (2, or '#ff0000'), or its label in outlines; several with commas.",
        )
        for region in ("lesion", "cervix")
    ),
    click.option(
        "--masks-drawn-on",
        type=click.Choice(["upright", "stored"]),
        help="Whether masks follow a photo with its EXIF rotation applied, or its stored pixels.",
    ),
    click.option(
        "--keep-column",
        "keep_columns",
        multiple=True,
        metavar="TITLE",
        help="Store a column whose title announces names, birth dates, addresses or phone numbers, or 'none'.",
    ),
    click.option("--reread", is_flag=True, help="Hash unchanged files again, and retry photos that crashed a job."),
    click.option("--new-root", is_flag=True, help="Accept another folder for a known dataset."),
    click.option("--allow-empty", is_flag=True, help="Accept a source with no images, and empty the dataset."),
)


def show_ingested(result: Ingested) -> str:
    return "\n".join(map(printable, _lines(result)))


def _lines(result: Ingested) -> Iterator[str]:
    yield (
        f"{result.dataset} ({result.layout}): {counted(result.images, 'image')} of "
        f"{counted(result.patients, 'patient')}, {result.rejected:,} rejected."
    )
    if result.changes is None:
        yield "This was a dry run: no image was decoded and nothing was stored."
    else:
        changes = {kind: paths for kind, paths in dataclasses.asdict(result.changes).items() if paths}
        for kind, paths in changes.items():
            yield from _section(kind.capitalize(), paths, 0 if len(paths) == result.images else SHOWN)
        if not changes:
            yield "No image or label has changed."
    if result.views:
        yield "Views: " + ", ".join(f"{count:,} {view}" for view, count in result.views.items())
    listed = dict(islice(((target, values) for target, values in result.classes.items() if values), SHOWN))
    counts = [
        {"target": target, "value": value, **count}
        for target, values in listed.items()
        for value, count in values.items()
    ]
    if counts:
        yield from ["", *table(counts).splitlines(), ""]
    if more := [target for target, values in result.classes.items() if values and target not in listed]:
        yield f"More columns, which --json counts: {', '.join(more)}"
    if wide := [target for target, values in result.classes.items() if not values]:
        yield f"Columns with too many values to list: {', '.join(wide)}"
    unjoined = set(result.photos_without_row)
    rejections = [f"{path}: {why}" for path, why in result.rejections.items() if path not in unjoined]
    yield from _section("Rejected" + (", besides photos with no row" if unjoined else ""), rejections)
    yield from _section("Photos with no row", result.photos_without_row)
    yield from _section("Rows with no photo", result.rows_without_photo)
    yield from _section("Identifiers that nearly match", result.near_matches)
    yield from _section(
        "Conflicting labels, which training refuses without --patient-label worst or drop",
        [
            f"patient {c.patient}{f', visit {c.visit}' if c.visit else ''}: {c.target} is {' and '.join(c.values)}"
            for c in result.conflicts
        ],
    )
    yield from _section(
        "Pairs of patients who share a photo, and so a fold",
        [
            " and ".join(shared.patients)
            + "".join(f"; {target} is {a} and {b}" for target, (a, b) in shared.conflicts.items())
            for shared in result.shared_photos
        ],
    )
    for other, count in result.copies_elsewhere.items():
        yield f"Photos that are also in the dataset {other}: {count:,}"
    if result.forgotten:
        yield f"Photos of deleted patients, kept out: {result.forgotten:,}"
    if result.personal_columns:
        names = ", ".join(result.personal_columns)
        yield f"Columns of personal details, left out: {names}. To store one, pass --keep-column TITLE."
    yield from result.notes


def _section(title: str, items: Sequence[str], shown: int = SHOWN) -> Iterator[str]:
    if items:
        yield f"{title}: {len(items):,}"
        yield from (f"  {item}" for item in items[:shown])
        if 0 < shown < len(items):
            yield "  ... (--json lists them all)"


@command(show_ingested)
@click.argument("source")
@ingest_options
@click.option("--dry-run", is_flag=True, help="Show the classes and what does not join. Store nothing.")
def ingest(**arguments: Any) -> Ingested:
    """Catalog a folder of images, or a sheet with a path column.

    Run it again to pick up changes. The dataset remembers the options.
    """
    return colpo_core.ingest(**arguments)


def _show_downloaded(result: Downloaded) -> str:
    return f"{result.credit}\nCatalog it with: colpo ingest {shlex.quote(result.folder)}"


@command(_show_downloaded)
@click.argument("dataset")
@click.option("--to", metavar="FOLDER", help="A new or empty folder. Default: one in your data folder.")
@click.option("--url", help="A mirror of the dataset's ZIP file.")
def download(dataset: str, to: str | None, url: str | None, workspace: str | None) -> Downloaded:
    """Fetch a public dataset: annocerv."""
    return colpo_core.download(dataset, to=to, url=url)
