"""AnnoCerv: `Case 1/C1Aceto (1).jpg`, outlines in PNG files, and a Swede score per line."""

import posixpath
import re

from colpo_core.datasets.cells import read_grids
from colpo_core.datasets.rows import Listing, Photo, declare, yes_no
from colpo_core.datasets.sheets import Sheet
from colpo_core.datasets.tree import Tree
from colpo_core.datasets.views import view_of
from colpo_core.datasets.words import plain_number
from colpo_core.files import Location

SCORES = "swede_scores.csv"
CASE = re.compile(r"((?:[^/]+/){0,2})case ?(\d+)/([^/]+)", re.IGNORECASE)
NAME = re.compile(r"C\d+ ?((?:Aceto|Iod|Green).*)", re.IGNORECASE)
SWEDE = declare("The Swede score.", *map(str, range(11)))
TARGETS = {
    "swede": SWEDE,
    "swede_class": declare("The Swede score, in three bands.", "0-4", "5-6", "7-10", grade="swede"),
    "swede5plus": declare("A Swede score of 5 or more.", "no", "yes", grade="swede"),
}


def read_annocerv(tree: Tree) -> Listing | None:
    images = tree.images()
    cases = [(file, found) for file in images if (found := CASE.fullmatch(file.path))]
    folders = {found[1] for _, found in cases if NAME.match(found[3])}
    if len(folders) != 1 or 2 * len(cases) <= len(images):
        return None
    (folder,) = folders
    listing = Listing(tree.root, "annocerv", masks_are_outlines=True)
    home = tree.root / folder.rstrip("/") if folder else tree.root
    listing.published_sheets = [file for file in (home / SCORES, home.parent / SCORES) if file.is_file()]
    last_case = max(int(found[2]) for _, found in cases)
    scores = _scores(listing.published_sheets[0], last_case) if listing.published_sheets else {}
    if scores:
        listing.targets = dict(TARGETS)
    else:
        listing.notes.append(f"{SCORES} is missing or empty, so the photos have no Swede scores.")
    for file, found in cases:
        if found[1] != folder or file.path.lower().endswith(".png"):
            continue
        case, named = int(found[2]), NAME.match(found[3])
        outline = tree.at(posixpath.splitext(file.path)[0] + ".png")
        listing.photos.append(
            Photo(
                file,
                patient=str(case),
                view=view_of(named[1]) if named else None,
                lesion_mask=outline[0].path if outline else None,
                labels=_labels(scores[case]) if case in scores else {},
            )
        )
    return listing


def _labels(score: int) -> dict[str, str]:
    band = "0-4" if score < 5 else "5-6" if score < 7 else "7-10"
    return {"swede": str(score), "swede_class": band, "swede5plus": yes_no(score >= 5)}


def _scores(file: Location, last_case: int) -> dict[int, int]:
    (grid,) = read_grids(file, lambda rows: sum(map(len, rows))).values()
    lines = {number: plain_number(" ".join(row).strip()) for number, row in enumerate(grid, 1)}
    last_line = max((number for number, line in lines.items() if line), default=0)
    sheet = Sheet(file, ["swede"])
    for number, line in lines.items():
        if line and line not in SWEDE["classes"]:
            sheet.complain(number, f'"{line}" is no Swede score (0 to 10). Line N holds the score of case N.')
        elif not line and number < last_line > last_case:
            sheet.complain(number, "a blank line moves the scores after it to the wrong cases. Remove it.")
    sheet.check()
    return {number: int(line) for number, line in lines.items() if line}
