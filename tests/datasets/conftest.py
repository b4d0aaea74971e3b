import openpyxl
import pytest

from colpo_core.datasets.rows import Options
from colpo_core.datasets.source import read_source
from colpo_core.files import Location


class Source:
    """A folder to lay files out in. Listing opens no image, so the photos can be empty."""

    def __init__(self, root):
        self.root = root
        root.mkdir()

    def touch(self, *paths):
        for path in paths:
            self.write(path, "")

    def write(self, path, content):
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return file

    def workbook(self, path, rows, edit=lambda sheet: None):
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        edit(book.active)
        book.save(self.write(path, ""))
        return self.root / path

    def read(self, path="", **options):
        if options.get("labels") not in (None, "none"):
            options["labels"] = str(self.root / options["labels"])
        return read_source(Location.of(self.root / path), Options(**options))

    def rows(self, path="", **options):
        return {photo.path: (photo.patient, photo.labels) for photo in self.read(path, **options).photos}


@pytest.fixture
def source(tmp_path):
    return Source(tmp_path / "clinic")
