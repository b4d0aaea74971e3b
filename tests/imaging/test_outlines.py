from pathlib import Path

import cv2
import numpy as np
import pytest

from colpo_core.imaging.decode import decode
from colpo_core.imaging.outlines import ACETOWHITE, outlined_region

ANNOCERV = Path(__file__).parents[3] / "shared/data/annocerv"


def ellipse(centre, arc=(0, 360), colour=ACETOWHITE, thickness=2, scale=1):
    drawing = np.zeros((400 * scale, 600 * scale, 3), np.uint8)
    centre, axes = (centre[0] * scale, centre[1] * scale), (150 * scale, 100 * scale)
    return cv2.ellipse(drawing, centre, axes, 0, *arc, colour, thickness)


def dice(found, centre):
    truth = ellipse(centre, thickness=-1).any(axis=2)
    return 2 * (found & truth).sum() / (found.sum() + truth.sum())


@pytest.mark.parametrize(
    ("centre", "arc"),
    [((300, 200), (0, 360)), ((300, 200), (30, 330)), ((300, 380), (0, 360)), ((30, 20), (0, 360))],
    ids=["closed", "open", "off an edge", "off a corner"],
)
def test_an_outline_becomes_its_region(centre, arc):
    assert dice(outlined_region(ellipse(centre, arc), 600, 400), centre) > 0.95


def test_dotted_and_hairline_strokes_are_followed():
    dotted = ellipse((300, 200), thickness=1)
    dotted[np.random.default_rng(0).random((400, 600)) < 0.5] = 0
    for drawing in (dotted, ellipse((300, 200), thickness=1, scale=5)):
        assert dice(outlined_region(drawing, 600, 400), (300, 200)) > 0.95


def test_other_findings_are_ignored():
    for colour in [(0, 0, 255), (255, 0, 0), (255, 255, 0)]:
        assert not outlined_region(ellipse((300, 200), colour=colour), 60, 40).any()


@pytest.mark.skipif(not ANNOCERV.is_dir(), reason="AnnoCerv is not at hand")
def test_annocerv_outlines_enclose_more_than_their_strokes():
    drawings = [decode(file.read_bytes()) for file in sorted(ANNOCERV.glob("*/*.png"))[::4]]
    gains = [outlined_region(one, 384, 384).sum() / one.any(axis=2).sum() for one in drawings if one.any()]
    assert np.mean(np.array(gains) > 2) > 0.95
