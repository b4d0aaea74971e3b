"""What a stored report holds that cannot be made again from the predictions, so that a new one keeps it."""

import csv
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from colpo_core.evaluation.intervals import Estimate
from colpo_core.files import Location
from colpo_core.report.document import Cell
from colpo_core.report.drawing import Drawn

# The template escapes users' text, so only the template itself can have written these tags.
_GALLERY = re.compile(r"<h2>(?:Explanations|The most confident errors)</h2>.*?(?=<h2>|</section>)", re.DOTALL)
_SITE_PROBE = re.compile(r"tells the sites apart with an AUROC of (\d\.\d\d)")
_FIGURES = ("pca", "training")


@dataclass(frozen=True)
class Kept:
    gallery: str = ""  # as HTML
    figures: Mapping[str, Drawn] = field(default_factory=dict)
    site_probe: float = float("nan")
    adaptation: Sequence[Sequence[Cell]] = ()  # the rows of that table: the parent's predictions are not stored


def read_kept(folder: Location) -> Kept:
    page = (folder / "report.html").read().decode() if (folder / "report.html").is_file() else ""
    files = {name: folder / f"figures/{name}.svg" for name in _FIGURES}
    probe = _SITE_PROBE.search(page)
    return Kept(
        "".join(_GALLERY.findall(page)),
        {name: Drawn(file.read()) for name, file in files.items() if file.is_file()},
        float(probe[1] if probe else "nan"),
        _estimates(folder / "tables/adaptation.csv"),
    )


def _estimates(file: Location) -> list[list[Cell]]:
    """A table of a name and estimates in each row."""
    rows = list(csv.reader(file.read().decode().splitlines()))[1:] if file.is_file() else []
    return [
        [name, *(Estimate(*(float(one or "nan") for one in cells[n : n + 3])) for n in range(0, len(cells), 3))]
        for name, *cells in rows
    ]
