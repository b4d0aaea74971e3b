"""A report's text and tables as a Word file, to paste into a manuscript. It holds no picture."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import docx
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.oxml import OxmlElement
from docx.shared import Mm, Pt, RGBColor

from colpo_core.evaluation.intervals import Estimate
from colpo_core.report.document import Document, Table
from colpo_core.report.wording import DISCLAIMER, cell_text, interval, printable

WIDTH = 170  # millimetres between the margins of A4


def write_word(document: Document, file: Path) -> None:
    word, title = docx.Document(), printable(f"{document.target} in {document.dataset}")
    about, page = word.core_properties, word.sections[0]
    about.title, about.author, about.comments = title[:255], "", ""
    about.created = about.modified = datetime.now(UTC)
    page.page_width, page.page_height, page.left_margin, page.right_margin = Mm(210), Mm(297), Mm(20), Mm(20)
    for name in ("Normal", "Title", "Heading 1", "Caption"):
        word.styles[name].font.color.rgb = RGBColor(0, 0, 0)
    word.styles["Normal"].font.name, word.styles["Normal"].font.size = "Arial", Pt(10)
    word.styles["Caption"].font.bold = False
    word.styles["Caption"].paragraph_format.keep_with_next = True
    word.add_heading(title, 0)
    word.add_paragraph(printable(" ".join([document.headline, *document.summary])))
    for claim, grounds in document.cautions:
        _lead_in(word.add_paragraph(), claim, grounds)
    number = 0
    for section in document.sections:
        if blocks := [block for block in section.blocks if isinstance(block, str | Table)]:
            word.add_heading(section.title, 1)
        for block in blocks:
            if isinstance(block, str):
                word.add_paragraph(printable(block))
                continue
            number += 1
            _lead_in(word.add_paragraph(style="Caption"), f"Table {number}. {block.title}", block.note)
            _add_table(word, block)
            word.add_paragraph()
    word.add_paragraph(DISCLAIMER)
    word.save(str(file))


def _lead_in(paragraph: Any, bold: str, rest: str) -> None:
    paragraph.add_run(printable(bold)).bold = True
    paragraph.add_run(f" {printable(rest)}")


def _add_table(word: Any, table: Table) -> None:
    lines = [list(table.header), *([_text(table, n, cell) for n, cell in enumerate(row)] for row in table.rows)]
    made = word.add_table(0, len(table.header), "Table Grid")
    made.autofit = False
    needed = [_letters(column) for column in zip(*lines, strict=True)]
    for column, letters in zip(made.columns, needed, strict=True):
        column.width = Mm(WIDTH * letters / sum(needed))
    for place, line in enumerate(lines):
        row = made.add_row()
        # python-docx has no property for a row that stays whole, or that is repeated on each page.
        for flag in ("w:cantSplit", "w:tblHeader")[: 1 if place else 2]:
            row._tr.get_or_add_trPr().append(OxmlElement(flag))
        for column, (cell, text) in enumerate(zip(row.cells, line, strict=True)):
            paragraph = cell.paragraphs[0]
            run = paragraph.add_run("\n".join(map(printable, text.split("\n"))))
            run.font.size, run.bold = Pt(8), place == 0
            paragraph.alignment = WD_ALIGN_PARAGRAPH.LEFT if column in table.text else WD_ALIGN_PARAGRAPH.RIGHT


def _letters(column: tuple[str, ...]) -> int:
    """How wide a column should be. Its heading may wrap, and so may long text."""
    pieces = [*column[0].split(), *(line for text in column[1:] for line in text.split("\n"))]
    return min(max(map(len, pieces), default=0), 36) + 5


def _text(table: Table, column: int, cell: Any) -> str:
    ends = interval(cell, 3, column in table.signed) if isinstance(cell, Estimate) else ""
    return cell_text(cell, table.digits, column in table.signed) + (f"\n({ends})" if ends else "")
