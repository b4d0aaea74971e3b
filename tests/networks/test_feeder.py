"""A GPU worker's way of preparing photos. Without a GPU, its decoder runs the same steps on the CPU."""

import io
import os
from functools import partial

import numpy as np
import pytest
import torch
from PIL import Image, ImageCms

from colpo_core.imaging.decode import plain_jpeg
from colpo_core.imaging.decoders import DecoderProcesses
from colpo_core.imaging.preprocess import Preprocessing, content, prepare
from colpo_core.imaging.synthetic import synthetic_photo
from colpo_core.networks.backbone import Backbone
from colpo_core.networks.descriptors import selected
from colpo_core.networks.feeder import Feeder
from colpo_core.networks.fetch import fetch_weights
from colpo_core.networks.gpu_jpeg import GpuJpegDecoder

AUTO = Preprocessing(region="auto")
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"

pytestmark = pytest.mark.filterwarnings("ignore:The image decoding")


def saved(seed, size=(800, 600), kind="JPEG", mode="RGB", **options):
    photo = Image.fromarray(synthetic_photo(seed, seed % 2, size).pixels).convert(mode)
    photo.save(file := io.BytesIO(), kind, quality=90, **options)
    return file.getvalue()


@pytest.fixture(scope="module")
def feeder():
    feeder = Feeder("cuda", 3)
    feeder.gpu_decoder = GpuJpegDecoder(DEVICE)
    return feeder


@pytest.fixture(scope="module")
def files():
    """Enough for the processes: JPEGs of several shapes, files for the CPU alone, and a truncated one."""
    plain = [saved(0), saved(1, (641, 483), subsampling=0), saved(2, (1000, 1300)), saved(3, subsampling=1)]
    others = [saved(4, progressive=True), saved(5, (300, 200)), saved(6, (300, 200), "PNG"), saved(7)[:5000]]
    return [*plain, *others] * 8


def test_only_plain_jpegs_go_to_the_gpu(files):
    assert [(found := plain_jpeg(data, 224)) and found.reduction for data in files[:8]] == [2, 2, 4, 2, *[None] * 4]
    (exif := Image.Exif())[274] = 6
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    odd = [saved(0, exif=exif), saved(0, mode="L"), saved(0, mode="CMYK"), saved(0, keep_rgb=True), saved(0)[:-2]]
    assert [plain_jpeg(data, 224) for data in odd] == [None] * 5
    assert plain_jpeg(saved(0, icc_profile=profile), 224)


def test_either_way_gives_the_same_vector_and_a_damaged_photo_costs_no_other(feeder, files):
    sources = [partial(bytes, data) for data in files]
    found, expected = feeder.prepare(sources, AUTO, catalogued=True), [prepare(data, AUTO) for data in files[:7]]
    assert [isinstance(one, str) and "truncated" in one for one in found] == [*[False] * 7, True] * 8
    last = found[-8:-1]
    assert [content(one.source) for one in last] == files[:7]
    assert [np.array_equal(a.pixels, b.pixels) for a, b in zip(last, expected, strict=True)] == [False] * 4 + [True] * 3
    np.testing.assert_allclose([one.measures for one in last], [one.measures for one in expected], atol=0.01)
    for name in ("resnet50.a1_in1k", "vit_small_patch14_dinov2.lvd142m"):
        pooled = Backbone(fetch_weights(name), 224, "fp32").pool([one.pixels for one in last[:4] + expected[:4]])
        vectors = torch.tensor(np.hstack(selected(pooled, "weighted")))
        assert torch.cosine_similarity(vectors[:4], vectors[4:]).min() >= 0.999


def test_a_batch_that_the_gpu_refuses_is_decoded_on_the_cpu(feeder, files, monkeypatch):
    def refuse(*_):
        raise RuntimeError("nvjpegDecodeBatched failed")

    assert feeder.gpu_decoder.agrees_with_the_cpu()
    monkeypatch.setattr("torchvision.io.decode_jpeg", refuse)
    assert np.array_equal(feeder.prepare(files, AUTO, catalogued=True)[0].pixels, prepare(files[0], AUTO).pixels)
    assert not feeder.gpu_decoder.agrees_with_the_cpu()


def test_batches_come_back_in_order(feeder):
    assert list(feeder.in_batches(sum, range(100), 7)) == [sum(range(100)[n : n + 7]) for n in range(0, 100, 7)]


def test_a_killed_decoder_costs_nothing():
    processes, ask = DecoderProcesses(1), partial(eval, "__import__('os').getpid()")
    [first] = processes.map(ask, [{}])
    assert first != os.getpid()
    os.kill(first, 9)
    assert processes.map(ask, [{}]) == [os.getpid()]
    assert processes.map(ask, [{}])[0] not in (first, os.getpid())
