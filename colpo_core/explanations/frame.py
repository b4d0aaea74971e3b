"""A photo as the model sees it and as the user does, and the files that show an attribution on it."""

from __future__ import annotations

import io
from dataclasses import dataclass

import numpy as np

from colpo_core.explanations.maps import Size, in_frame, within
from colpo_core.explanations.methods import Method
from colpo_core.explanations.overlay import Legend, encoded, outlined, overlay
from colpo_core.explanations.subject import Attribution, Subject
from colpo_core.imaging.decode import decode, image_size
from colpo_core.imaging.preprocess import Prepared
from colpo_core.imaging.resize import resize
from colpo_core.models.classifier import Classifier

LONGEST_PICTURE = 1024


@dataclass(frozen=True)
class Frame:
    prepared: Prepared
    photo: np.ndarray  # upright and whole, at the size of the pictures
    size: Size  # of the maps

    @classmethod
    def of(cls, data: bytes, classifier: Classifier, longest: int | None = None) -> Frame:
        """Maps have the photo's own size, unless `longest` bounds their sides. Raises BadImage."""
        size = within(image_size(data), longest) if longest else image_size(data)
        shown = within(size, LONGEST_PICTURE)
        return cls(classifier.prepare(data), resize(decode(data, at_least=min(shown)), *shown), size)

    def spanning(self, values: np.ndarray, keep_sum: bool = False) -> np.ndarray:
        return in_frame(values, self.prepared.box, self.size, keep_sum)

    def files(self, method: Method, subject: Subject, attribution: Attribution) -> dict[str, bytes]:
        """By the ending of their names. There are always `map.npy` and `overlay.jpg`."""
        whole = self.spanning(attribution.map, method.additive)
        legend = Legend.of(subject.classifier.target, subject.explained)
        files = self._map_and_overlay("", whole, legend)
        for name, part in attribution.parts.items():
            files |= self._map_and_overlay(f"{name}_", self.spanning(part), legend)
        for threshold in attribution.thresholds:
            mask = whole >= threshold
            files[f"mask_{threshold:.2g}.png"] = encoded(mask)
            files[f"outline_{threshold:.2g}.jpg"] = encoded(outlined(self.photo, mask))
        return files

    def _map_and_overlay(self, prefix: str, values: np.ndarray, legend: Legend) -> dict[str, bytes]:
        file = io.BytesIO()
        np.save(file, values)
        return {
            f"{prefix}map.npy": file.getvalue(),
            f"{prefix}overlay.jpg": encoded(overlay(self.photo, values, legend)),
        }


def file_name(image_id: str, method: str, explained: int, ending: str) -> str:
    """Deleting a patient finds her pictures by the `image_id` in their names."""
    return f"{image_id}-{method}-class{explained}-{ending}"
