from pathlib import Path

import pytest

from colpo_core.imaging.synthetic import synthetic_photo
from tests import photos


@pytest.fixture(scope="session")
def encode():
    return photos.encode


@pytest.fixture(scope="session")
def photo():
    return synthetic_photo(1, lesion=True, size=(320, 240)).pixels


@pytest.fixture(scope="session")
def real_photos():
    folder = Path(__file__).parents[3] / "shared/data/annocerv"
    if not folder.is_dir():
        pytest.skip("AnnoCerv is not beside the repository")
    return sorted(folder.glob("Case */*.jpg"))
