"""A report's content, from which its page, its CSV files and its Word file are all written."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from colpo_core.evaluation.intervals import Estimate
from colpo_core.report.drawing import Drawn

Cell = str | int | float | Estimate


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    name: str = ""  # of its CSV file
    title: str = ""
    note: str = ""
    text: Sequence[int] = (0,)  # the columns of words
    signed: Sequence[int] = ()  # the columns of differences
    digits: int = 3  # of plain numbers
    style: str = ""  # classes of style.css

    def __bool__(self) -> bool:
        return bool(self.rows)


@dataclass(frozen=True)
class Plot:
    drawn: Drawn | None
    name: str  # of its SVG file
    title: str
    note: str = ""

    def __bool__(self) -> bool:
        return self.drawn is not None


Block = str | Table | Plot  # a string is a paragraph


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]

    def __post_init__(self) -> None:
        object.__setattr__(self, "blocks", [block for block in self.blocks if block])

    def __bool__(self) -> bool:
        return bool(self.blocks)


@dataclass(frozen=True)
class Document:
    kind: str  # as in "validation of the recipe default"
    target: str
    dataset: str
    headline: str
    cautions: Sequence[tuple[str, str]]
    sections: Sequence[Section]
    summary: Sequence[str] = field(default_factory=list)  # sentences that follow the headline

    def __iter__(self) -> Iterator[Block]:
        return (block for section in self.sections for block in section.blocks)


EMPTY = Table((), ())
