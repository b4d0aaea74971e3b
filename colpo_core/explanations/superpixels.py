"""An image as superpixels that can be hidden, which is all that SHAP and LIME know of it."""

import cv2
import numpy as np
from skimage.segmentation import slic

from colpo_core.explanations.maps import softened
from colpo_core.explanations.subject import Subject

COUNT = 36
_IMAGES_AT_ONCE = 128
# A network takes the sharp edge of a hidden patch for a feature. Feathering it about halves the noise between seeds.
_FEATHERING = 1 / 56
# Enough to put a map's peak inside its strongest superpixel, and not on an arbitrary corner.
_SOFTENING = 1 / 40


class Superpixels:
    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self.labels = slic(subject.pixels, COUNT, compactness=30, sigma=subject.size / 112, start_label=0)
        self.count = int(self.labels.max()) + 1

    def scores(self, shown: np.ndarray) -> np.ndarray:
        """The model's score for each row of `shown`, which has a 0 for every superpixel to hide."""
        pixels, scores = self.subject.pixels, []
        blank = np.full_like(pixels, self.subject.blank)
        for start in range(0, len(shown), _IMAGES_AT_ONCE):
            opacities = (softened(row[self.labels], _FEATHERING) for row in shown[start : start + _IMAGES_AT_ONCE])
            images = [cv2.blendLinear(pixels, blank, opacity, 1 - opacity) for opacity in opacities]
            scores.append(self.subject.scores(np.stack(images)))
        return np.concatenate(scores)

    def painted(self, values: np.ndarray) -> np.ndarray:
        return softened(values[self.labels], _SOFTENING)
