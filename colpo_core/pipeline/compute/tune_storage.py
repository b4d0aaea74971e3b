"""The filesystem that Tune is given. Tune keeps it for hours, and pickles it into the workspace.

An S3 filesystem holds credentials, which would expire and be stored. This one asks for them at each call.
"""

from dataclasses import dataclass
from typing import Any

from pyarrow import fs

from colpo_core.files import Location


def tune_filesystem(folder: Location) -> fs.FileSystem:
    return folder.filesystem if folder.is_local else fs.PyFileSystem(_Forwarding(folder))


def _forward(name: str, *keywords: str) -> Any:
    """A handler gets by position the last arguments, which a filesystem takes by keyword."""

    def method(self: "_Forwarding", *arguments: Any, **named: Any) -> Any:
        plain = len(arguments) - len(keywords) + len(named)
        named |= dict(zip(keywords, arguments[plain:], strict=False))
        return getattr(self.folder.filesystem, name)(*arguments[:plain], **named)

    return method


@dataclass(frozen=True)
class _Forwarding(fs.FileSystemHandler):
    folder: Location

    get_file_info = get_file_info_selector = _forward("get_file_info")
    normalize_path = _forward("normalize_path")
    create_dir = _forward("create_dir", "recursive")
    delete_dir = _forward("delete_dir")
    delete_dir_contents = _forward("delete_dir_contents", "missing_dir_ok")
    delete_file = _forward("delete_file")
    move = _forward("move")
    copy_file = _forward("copy_file")
    open_input_file = _forward("open_input_file")

    def get_type_name(self) -> str:
        return "colpo-s3"

    def open_input_stream(self, path: str) -> Any:
        return self.folder.filesystem.open_input_stream(path, compression=None)

    def open_output_stream(self, path: str, metadata: Any) -> Any:
        return self.folder.filesystem.open_output_stream(path, compression=None, metadata=metadata)

    def open_append_stream(self, path: str, metadata: Any) -> Any:
        raise NotImplementedError("S3 cannot append")

    def delete_root_dir_contents(self) -> None:
        raise NotImplementedError("Tune has one folder, and not the bucket")
