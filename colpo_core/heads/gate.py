"""The rule by which a model declines an image: it is unreadable, or unlike the images that trained it.

Every limit follows the training set's quartiles, so that a model answers images like its own, whatever they
are, and stray frames among them move nothing.
"""

import numpy as np

from colpo_core.imaging.usability import MEASURES

Gate = dict[str, np.ndarray]

TOO_DARK = "the image is too dark"
BLANK = "the image is blank or overexposed"
BLURRED = "the image is too blurred"
NO_CERVIX = "no cervix is visible"
UNFAMILIAR = "the image is unlike the photos that the model was trained on"

# For each measure: the reason, the value that always passes, and the share of the training set's lower
# quartile that passes as well.
_FLOORS = {
    "brightness": (TOO_DARK, 0.06, 0.25),
    "contrast": (BLANK, 0.02, 0.25),
    "sharpness": (BLURRED, 0.13, 0.55),
}
# Generated frames of one colour differ in nothing but rounding.
_ROUNDING = 0.005
_TISSUE = MEASURES.index("tissue")
_USUALLY = 0.9
# Cosine distance beyond the training set's upper quartile: room for another camera, but not another subject.
_MARGIN = 0.3
# Colours alone are weak evidence, so a frame with no tissue must also be this many times further out.
_TIMES_FURTHER = 2
# A frame in which the cervix probe sees a cervix needs no tissue's colour, and has more room: phones lie further out.
_SEEN = 0.5
_MARGIN_IF_SEEN = 0.45


def fit_gate(vectors: np.ndarray | None, measures: np.ndarray, groups: np.ndarray) -> Gate:
    """Summarise a training fold's unaugmented images, each group of patients counting once."""
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    weights = 1 / sizes[group]
    floors = np.zeros(len(MEASURES))
    for name, (_, enough, share) in _FLOORS.items():
        column = MEASURES.index(name)
        floors[column] = min(enough, share * _quantile(measures[:, column], 0.25, weights) - _ROUNDING)
    readable = (measures >= floors).all(1)
    weights = weights * readable if readable.any() else weights
    floors[_TISSUE] = np.average(measures[:, _TISSUE], weights=weights) >= _USUALLY
    gate = {"gate.floors": floors}
    if vectors is not None:
        centre = _unit((weights / _length(vectors)).astype(np.float32) @ vectors)
        usual = _quantile(_distances(vectors, centre), 0.75, weights)
        gate |= {"gate.centre": centre, "gate.usual": np.array([usual])}
    return gate


def decline(
    gate: Gate, vectors: np.ndarray | None, measures: np.ndarray, cervix: np.ndarray | None = None
) -> list[str | None]:
    """For each image, why it gets no answer, or None. `gate` may be a model's whole state.

    `cervix` is NaN where the probe did not run, as for every model of format 1.
    """
    seen = np.zeros(len(measures), bool) if cervix is None else cervix >= _SEEN
    short = measures < gate["gate.floors"]
    faults = {reason: short[:, MEASURES.index(name)] for name, (reason, _, _) in _FLOORS.items()}
    faults[NO_CERVIX] = short[:, _TISSUE] & ~seen
    if vectors is not None:
        distances, usual = _distances(vectors, gate["gate.centre"]), gate["gate.usual"]
        faults[NO_CERVIX] &= distances > _TIMES_FURTHER * usual
        faults[UNFAMILIAR] = distances > usual + np.where(seen, _MARGIN_IF_SEEN, _MARGIN)
    found = np.column_stack([*faults.values(), np.ones(len(measures), bool)])
    return np.array([*faults, None])[found.argmax(1)].tolist()


def _distances(vectors: np.ndarray, centre: np.ndarray) -> np.ndarray:
    return 1 - vectors @ centre / _length(vectors)


def _length(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("...i,...i", vectors, vectors, dtype=np.float64)) + 1e-12


def _unit(vector: np.ndarray) -> np.ndarray:
    return (vector / _length(vector)).astype(np.float32)


def _quantile(values: np.ndarray, share: float, weights: np.ndarray) -> float:
    return float(np.quantile(values, share, weights=weights, method="inverted_cdf"))
