"""What a report and a command say when the photos come from a new camera."""

import numpy as np

from colpo_core.heads.camera import camera_shift
from colpo_core.registry.loading import Loaded
from colpo_core.report.redact import model_without_path


def camera_notice(
    model: Loaded, dataset: str, features: np.ndarray | None, patients: np.ndarray
) -> tuple[str, str] | None:
    """A claim and its grounds, if the photos' features lie clearly apart from the model's training cameras."""
    shift = None if features is None else camera_shift(model.classifier.state, features, patients)
    if shift is None:
        return None
    name = model.uri if model_without_path(model.uri) == model.uri else "MODEL"
    return "A new camera: the threshold does not apply.", (
        f"The photos' features lie {shift:.1f} standard deviations from those that the model was trained on. It may "
        "still rank patients, but its probabilities and labels cannot be trusted here. With a few dozen labelled "
        f"patients, run `colpo adapt {name} {dataset}`."
    )
