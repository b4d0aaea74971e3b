from dataclasses import replace

import numpy as np
import pytest
import scipy.signal
import timm
import torch
from safetensors.torch import load_file

from colpo_core.errors import UserError
from colpo_core.imaging.synthetic import synthetic_photo
from colpo_core.networks import graphs
from colpo_core.networks.backbone import Backbone
from colpo_core.networks.descriptors import selected
from colpo_core.networks.fetch import fetch_weights
from colpo_core.networks.hardware import best_precision
from colpo_core.networks.openvino_engine import OpenVinoEngine
from colpo_core.networks.pooled_stages import PooledStages
from colpo_core.networks.torch_engine import TorchEngine
from colpo_core.networks.weights import file_hash
from colpo_core.pipeline.extraction.quantise import quantised
from colpo_core.store.workspace import open_workspace


def photos(size, count=3):
    return np.stack([synthetic_photo(seed, seed % 2, (size, size)).pixels for seed in range(10, 10 + count)])


def normalised(pixels, weights):
    return ((torch.tensor(pixels) / 255 - torch.tensor(weights.mean)) / torch.tensor(weights.std)).permute(0, 3, 1, 2)


def least_cosine(a, b):
    return torch.cosine_similarity(torch.as_tensor(a), torch.as_tensor(b)).min().item()


@torch.no_grad()
def plain_blocks(weights, pixels):
    """timm's ResNet, layer by layer."""
    network = timm.create_model(weights.architecture).eval()
    network.load_state_dict(load_file(weights.file))
    blocks = [network.act1(network.bn1(network.conv1(normalised(pixels, weights))))]
    x = network.maxpool(blocks[0])
    for stage in (network.layer1, network.layer2, network.layer3, network.layer4):
        blocks.append(x := stage(x))
    return blocks


def plain_cbf(blocks):
    return torch.cat([x.amax((2, 3)) if n < 2 else x.mean((2, 3)) for n, x in enumerate(blocks)], 1)


def test_the_fast_path_gives_timms_vectors_for_every_block_of_resnet50():
    weights, pixels = fetch_weights("resnet50.tv_in1k"), photos(224)
    pooled = Backbone(weights, 224, best_precision("cpu")).pool(pixels)
    for ours, plain in zip(pooled, plain_blocks(weights, pixels), strict=True):
        assert least_cosine(ours.gap, plain.mean((2, 3))) >= 0.9995
        assert least_cosine(ours.gmp, plain.amax((2, 3))) >= 0.9995


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_the_weighted_descriptor_is_the_last_three_blocks_under_a_gaussian(seeded, tmp_path, precision):
    weights, pixels = fetch_weights(seeded("resnet18")), photos(96)
    used = quantised(open_workspace(tmp_path), weights, 96) if precision == "int8" else weights
    ours = selected(Backbone(used, 96, precision).pool(pixels), "weighted")
    for vectors, x in zip(ours, plain_blocks(weights, pixels)[2:], strict=True):
        bell = scipy.signal.windows.gaussian(x.shape[2], 0.2 * x.shape[2])
        expected = np.einsum("nchw,h,w->nc", x, bell, bell) / bell.sum() ** 2
        assert np.linalg.norm(vectors - expected) / np.linalg.norm(expected) < (0.05 if used.ranges else 1e-4)


def test_the_three_cbf_descriptors_match_an_independent_pass_and_fuse_to_11712(seeded):
    pixels, width = photos(64), 0
    for name in ("resnet50", "resnet101", "resnet152"):
        weights = fetch_weights(seeded(name))
        ours = np.hstack(selected(Backbone(weights, 64, "fp32").pool(pixels), "cbf"))
        np.testing.assert_allclose(ours, plain_cbf(plain_blocks(weights, pixels)), rtol=1e-3, atol=1e-3)
        width += ours.shape[1]
    assert width == 11712


@torch.no_grad()
def test_the_default_descriptor_is_close_to_fp32_timm():
    pixels, precision = photos(224, 2), best_precision("cpu")
    weights = fetch_weights("resnet50.a1_in1k")
    ours = np.hstack(selected(Backbone(weights, 224, precision).pool(pixels), "tokens"))
    assert least_cosine(ours, plain_cbf(plain_blocks(weights, pixels))) >= 0.9995

    weights = fetch_weights("vit_small_patch14_dinov2.lvd142m")
    plain = timm.create_model(
        weights.name, pretrained=True, pretrained_cfg_overlay={"file": str(weights.file)}, img_size=224
    )
    layers = plain.eval().get_intermediate_layers(
        normalised(pixels, weights), [2, 5, 8, 11], return_prefix_tokens=True, norm=True
    )
    ours = np.hstack(selected(Backbone(weights, 224, precision).pool(pixels), "tokens"))
    assert least_cosine(ours, torch.cat([tokens[:, 0] for _, tokens in layers], 1)) >= 0.9995


@pytest.mark.parametrize("name", ["resnet10t", "mobilenetv3_small_050", "convnext_atto", "test_efficientnet"])
@torch.no_grad()
def test_other_timm_networks_give_their_stages(seeded, name):
    weights, pixels = fetch_weights(seeded(name)), photos(64)
    plain = timm.create_model(
        name, pretrained=True, pretrained_cfg_overlay={"file": str(weights.file)}, features_only=True
    )
    backbone = Backbone(weights, 64, "fp32")
    assert isinstance(backbone.engine, OpenVinoEngine)
    for ours, stage in zip(backbone.pool(pixels), plain.eval()(normalised(pixels, weights)), strict=True):
        np.testing.assert_allclose(ours.gap, stage.mean((2, 3)), rtol=1e-3, atol=1e-4)


def in_torch(weights, size):
    return Backbone(weights, size, "fp32", engine=TorchEngine(PooledStages(weights, size), size, "fp32", "cpu"))


@pytest.mark.parametrize("name", ["resnet50.a1_in1k", "vit_small_patch14_dinov2.lvd142m"])
def test_both_engines_give_the_same_poolings_and_maps_for_few_images_and_for_many(name):
    weights, pixels = fetch_weights(name), photos(224, 8)
    ours, theirs = Backbone(weights, 224, "fp32"), in_torch(weights, 224)
    assert isinstance(ours.engine, OpenVinoEngine)
    expected = theirs.forward(theirs.engine.place(list(pixels[:2])), maps=True)
    for found in (ours.forward(pixels), ours.forward(pixels[:2], maps=True)):
        for output, values in found.items():
            assert np.linalg.norm(values[:2] - expected[output]) < 1e-4 * np.linalg.norm(expected[output]), output
    assert found.keys() == expected.keys()


def test_a_network_that_cannot_be_converted_runs_in_torch(seeded, monkeypatch, tmp_path):
    weights, pixels = fetch_weights(seeded("resnet18")), photos(64)
    expected = Backbone(weights, 64, "fp32").pool(pixels)[-1].gap
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(graphs.ov, "convert_model", None)
    backbone = Backbone(weights, 64, "fp32")
    assert isinstance(backbone.engine, TorchEngine)
    np.testing.assert_allclose(backbone.pool(pixels)[-1].gap, expected, atol=1e-4)


def test_a_graph_that_lost_a_file_is_converted_again(seeded):
    weights = fetch_weights(seeded("resnet18"))
    (file := graphs.graph_folder(weights, 64) / "graph.bin").unlink()
    assert Backbone(weights, 64, "fp32").pool(photos(64))[-1].gap.shape == (3, 512)
    assert file.is_file()


def test_a_pickled_file_runs_where_the_cache_cannot_be_written(seeded, monkeypatch, tmp_path):
    weights, pixels = fetch_weights(seeded("resnet18")), photos(64)
    expected = Backbone(weights, 64, "fp32").pool(pixels)[-1].gap
    torch.save(weights.state(), tmp_path / "file.pth")
    pickled = replace(weights, file=tmp_path / "file.pth", sha256=file_hash(tmp_path / "file.pth"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file.pth"))
    backbone = Backbone(pickled, 64, "fp32")
    assert isinstance(backbone.engine, OpenVinoEngine)
    np.testing.assert_allclose(backbone.pool(pixels)[-1].gap, expected, atol=1e-4)


def test_int8_gives_the_first_papers_descriptor(tmp_path):
    weights, pixels = fetch_weights("resnet50.tv_in1k"), photos(96)
    ours = np.hstack(
        selected(Backbone(quantised(open_workspace(tmp_path), weights, 96), 96, "int8").pool(pixels), "cbf")
    )
    assert least_cosine(ours, plain_cbf(plain_blocks(weights, pixels))) > 0.99


def test_int8_is_measured_once(seeded, tmp_path, monkeypatch):
    workspace, weights = open_workspace(tmp_path), fetch_weights(seeded("resnet18"))
    first = quantised(workspace, weights, 96)
    monkeypatch.setattr("colpo_core.networks.ranges.ranges_of", None)
    assert quantised(workspace, weights, 96) == first
    assert len(first.ranges) == 19  # every convolution but the first


@pytest.mark.parametrize("name", ["resnet50.a1_in1k", "vit_small_patch14_dinov2.lvd142m"])
def test_int8_keeps_what_differs_between_photos_in_the_default_networks(tmp_path, name):
    weights, pixels = fetch_weights(name), photos(224, 8)
    backbone = Backbone(quantised(open_workspace(tmp_path), weights, 224), 224, "int8")
    ours, exact = (selected(one.pool(pixels), "weighted") for one in (backbone, Backbone(weights, 224, "fp32")))
    for block, plain in zip(ours, exact, strict=True):
        assert 0.9 < np.corrcoef((block - block.mean(0)).ravel(), (plain - plain.mean(0)).ravel())[0, 1] < 0.99999
    assert least_cosine(np.hstack(ours), np.hstack(exact)) > 0.99


@pytest.mark.parametrize(
    ("name", "file"), [("resnet34", "resnet18"), ("resnet50", "resnet101"), ("resnet10t", "resnet18")]
)
def test_weights_of_another_network_are_refused(seeded, name, file):
    weights = fetch_weights(f"{name}={seeded(file).partition('=')[2]}")
    with pytest.raises(UserError, match=f"does not hold weights for {name}"):
        Backbone(weights, 64, "fp32")


def test_weights_that_cannot_be_downloaded_say_how_to_supply_a_file(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(UserError, match=r"resnet152.gluon_in1k=FILE.*COLPO_WEIGHTS"):
        fetch_weights("resnet152.gluon_in1k")


def test_a_misspelt_name_gets_a_suggestion():
    with pytest.raises(UserError, match=r"Did you mean resnet50\.tv_in1k"):
        fetch_weights("resnet50.tv_in1")


def test_a_cpu_without_bf16_computes_in_fp32(monkeypatch):
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "AVX2")
    assert best_precision("cpu") == "fp32"


def test_a_half_precision_that_the_cpu_lacks_is_emulated_and_not_passed_off_as_fp32(seeded, monkeypatch):
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "AVX2")
    weights = fetch_weights(seeded("resnet18"))
    half, exact = (Backbone(weights, 64, one).pool(photos(64, 1))[-1].gap for one in ("bf16", "fp32"))
    assert 1e-4 < np.linalg.norm(half - exact) / np.linalg.norm(exact) < 0.05


def test_running_out_of_memory_halves_the_batch(seeded):
    backbone, pixels = in_torch(fetch_weights(seeded("resnet18")), 64), photos(64, 7)
    expected, network = backbone.pool(pixels)[-1].gap, backbone.engine.network

    def small_memory(images):
        if len(images) > 2:
            raise torch.OutOfMemoryError
        return network(images)

    backbone.engine.network, backbone.engine.batch = small_memory, 8
    np.testing.assert_allclose(backbone.pool(pixels)[-1].gap, expected, atol=1e-4)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_gives_timms_vectors_in_half_precision(seeded):
    weights, pixels = fetch_weights(seeded("resnet50")), photos(224)
    ours = np.hstack(selected(Backbone(weights, 224, "fp16", "cuda").pool(pixels), "cbf"))
    assert least_cosine(ours, plain_cbf(plain_blocks(weights, pixels))) >= 0.9995
