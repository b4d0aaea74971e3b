import io
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from colpo_core.imaging.synthetic import synthetic_photo


@pytest.fixture(scope="session")
def encode():
    def encode(image, kind="JPEG", **options):
        file = io.BytesIO()
        (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(file, kind, **options)
        return file.getvalue()

    return encode


@pytest.fixture(scope="session")
def photo():
    return synthetic_photo(1, lesion=True, size=(320, 240)).pixels


@pytest.fixture(scope="session")
def real_photos():
    folder = Path(__file__).parents[3] / "shared/data/annocerv"
    if not folder.is_dir():
        pytest.skip("AnnoCerv is not beside the repository")
    return sorted(folder.glob("Case */*.jpg"))
