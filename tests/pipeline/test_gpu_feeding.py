"""A GPU worker's processes, lots and background commits, with the networks on the CPU."""

import numpy as np
import pytest
from PIL import Image

import colpo_core
from colpo_core.imaging.resize import resize
from colpo_core.networks.feeder import Feeder
from colpo_core.networks.gpu_jpeg import GpuJpegDecoder
from colpo_core.pipeline.extraction import extract, extractor
from colpo_core.store.ledger import Ledger
from colpo_core.store.workspace import open_workspace

PHOTOS = 200


@pytest.mark.filterwarnings("ignore:The image decoding")
def test_an_actor_with_a_gpus_feeding_stores_each_photos_own_vector(small_recipe, tmp_path, monkeypatch):
    class FedAsOnAGpu(extractor.Extractor):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            self.feeder, extractor.SHARD = Feeder("cuda", 3), 64  # in this actor alone
            self.feeder.batch, self.feeder.gpu_decoder = 70, GpuJpegDecoder("cpu")

    (folder := tmp_path / "photos").mkdir()
    for n, coarse in enumerate(np.random.default_rng(0).integers(256, size=(PHOTOS, 6, 6, 3), dtype=np.uint8)):
        Image.fromarray(resize(coarse, 200 + n % 3 * 8, 200)).save(folder / f"{n}.{'jpg' if n % 20 else 'png'}")
    plain, fed = tmp_path / "plain", tmp_path / "fed"
    for workspace in (plain, fed):
        colpo_core.ingest(folder, each_image_a_patient=True, workspace=workspace)
    (folder / "7.jpg").write_bytes(b"changed")

    def vectors(workspace):
        assert colpo_core.extract("photos", recipe=small_recipe, workspace=workspace).skipped == 1
        rows = colpo_core.sql("SELECT gap FROM features WHERE block = 5 ORDER BY image_id", workspace=workspace)
        return np.array(rows["gap"].to_pylist())

    expected = vectors(plain)
    monkeypatch.setenv("COLPO_WORKERS", "always")
    monkeypatch.setattr(extract, "CPU_LOT", extract.GPU_LOT)
    monkeypatch.setattr(extractor, "Extractor", FedAsOnAGpu)
    found = vectors(fed)
    assert np.linalg.norm(found[:, None] - expected, axis=2).argmin(1).tolist() == list(range(PHOTOS - 1))
    assert not np.allclose(found, expected, atol=1e-5)  # the GPU's steps did run
    [ledger] = Ledger.all(open_workspace(fed), "feature_set")
    assert sorted(file.rows for file in ledger.snapshot().files() if file.block == 1) == [
        pytest.approx(rows, abs=1) for rows in (60, 70, 70)
    ]
