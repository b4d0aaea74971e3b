"""The photos of a report."""

import base64
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class GalleryEntry:
    image_id: str
    path: str
    patient: str
    label: str
    predicted: str
    probability: float  # of the predicted class
    kind: Literal["example", "error"]
    pictures: Mapping[str, bytes]  # JPEG without metadata, by caption
    on_cervix: float | None = None  # the share of the map that lies on the cervix

    @property
    def uris(self) -> dict[str, str]:
        return {
            caption: f"data:image/jpeg;base64,{base64.b64encode(data).decode()}"
            for caption, data in self.pictures.items()
        }
