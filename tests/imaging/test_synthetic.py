import csv

import numpy as np
from PIL import Image

from colpo_core.imaging.region import cervix_region
from colpo_core.imaging.synthetic import synthetic_photo, write_synthetic


def test_lesions_are_white_on_the_cervix_and_away_from_the_centre():
    sites = []
    for seed in range(30):
        sick, well = synthetic_photo(seed, lesion=True), synthetic_photo(seed, lesion=False)
        lesion = sick.lesion_mask
        assert not well.lesion_mask.any()
        assert 0.02 < lesion.mean() < 0.12
        assert sick.cervix_mask[lesion].all()
        assert not lesion[120, 160]
        assert sick.pixels[lesion, 1].mean() > well.pixels[lesion, 1].mean() + 50
        assert cervix_region(sick.pixels).visible
        assert cervix_region(well.pixels).visible
        sites.append(np.argwhere(lesion).mean(axis=0))
    assert np.std(sites, axis=0).min() > 20


def test_the_written_set_matches_its_sheet_and_repeats(tmp_path):
    def write(name, seed):
        sheet = write_synthetic(tmp_path / name, patients=3, size=(80, 60), seed=seed)
        return [path.read_bytes() for path in sorted(sheet.parent.rglob("*.*"))]

    assert write("a", 0) == write("b", 0) != write("c", 1)
    rows = list(csv.DictReader((tmp_path / "a/labels.csv").read_text().splitlines()))
    assert [row["finding"] for row in rows] == ["normal"] * 2 + ["lesion"] * 2 + ["normal"] * 2
    assert len({row["patient"] for row in rows}) == 3
    for row in rows:
        photo, lesion, cervix = (
            np.array(Image.open(tmp_path / "a" / row[column])) for column in ("path", "lesion_mask", "cervix_mask")
        )
        assert photo.shape[:2] == lesion.shape == cervix.shape == (60, 80)
        assert lesion.any() == (row["finding"] == "lesion")
