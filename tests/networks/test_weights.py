import json
from dataclasses import asdict, replace

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import load_file, save_file

from colpo_core.errors import UserError
from colpo_core.imaging.augment import Augmentation
from colpo_core.imaging.preprocess import Preprocessing
from colpo_core.networks.backbone import Backbone
from colpo_core.networks.fetch import fetch_weights
from colpo_core.networks.pooled_stages import PooledStages
from colpo_core.networks.torch_engine import TorchEngine
from colpo_core.networks.weights import Weights
from colpo_core.store.features import FeatureSet

PIXELS = np.random.default_rng(0).integers(256, size=(2, 64, 64, 3), dtype=np.uint8)


def normalised(weights):
    return ((torch.tensor(PIXELS) / 255 - torch.tensor(weights.mean)) / torch.tensor(weights.std)).permute(0, 3, 1, 2)


def saved(file, name, **arguments):
    torch.manual_seed(0)
    network = timm.create_model(name, img_size=64, **arguments).eval()
    save_file({key: value.contiguous() for key, value in network.state_dict().items()}, file)
    return network


@pytest.mark.parametrize(
    ("name", "has_token"),
    [
        ("deit_tiny_distilled_patch16_224", True),
        ("vit_wee_patch16_reg1_gap_256", False),
        ("vit_small_patch16_dinov3", True),
        ("vit_pe_core_tiny_patch16_384", True),
        ("vit_relpos_small_patch16_224", False),
        pytest.param("beit_base_patch16_224", True, marks=pytest.mark.slow),
        pytest.param("tnt_s_patch16_224", True, marks=pytest.mark.slow),
    ],
)
@torch.no_grad()
def test_a_transformer_gives_timms_patches_and_class_token(tmp_path, name, has_token):
    network = saved(tmp_path / "file", name)
    weights = fetch_weights(f"{name}={tmp_path / 'file'}")
    pooled, tokens = Backbone(weights, 64, "fp32").pool(PIXELS), network.forward_features(normalised(weights))
    assert len(pooled) == 4
    assert (pooled[-1].cls is not None) == has_token
    np.testing.assert_allclose(pooled[-1].gap, tokens[:, -16:].mean(1), atol=1e-3)
    if has_token:
        np.testing.assert_allclose(pooled[-1].cls, tokens[:, 0], atol=1e-3)


def test_a_model_of_format_1_keeps_its_layers_and_its_own_feature_set(tmp_path):
    saved(tmp_path / "file", name := "vit_pe_core_tiny_patch16_384")
    new = fetch_weights(f"{name}={tmp_path / 'file'}")
    old = Weights.from_json({key: value for key, value in asdict(new).items() if key != "quarters"}, new.file)
    assert [block.cls for block in Backbone(old, 64, "fp32").pool(PIXELS)] == [None] * 3
    feature_set = FeatureSet(new, Preprocessing(), Augmentation(), "fp32")
    assert feature_set.id != replace(feature_set, weights=old).id


def test_safetensors_are_read_without_torch_load_and_through_a_link_to_a_bare_name(seeded, tmp_path, monkeypatch):
    file = fetch_weights(seeded("resnet18")).file
    (tmp_path / "blob").write_bytes(file.read_bytes())
    (tmp_path / "model.safetensors").symlink_to("blob")
    torch.save(expected := load_file(file), tmp_path / "pickled.pth")
    torch.testing.assert_close(fetch_weights(f"resnet18={tmp_path / 'pickled.pth'}").state(), expected)
    monkeypatch.setattr(torch, "load", None)
    weights = fetch_weights(f"resnet18={tmp_path / 'model.safetensors'}")
    assert weights.file.suffix == ".safetensors"
    torch.testing.assert_close(weights.state(), expected)


@torch.no_grad()
def test_a_hub_repository_brings_its_architecture_and_normalisation(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    (snapshot := tmp_path / "models--lab--cervix/snapshots/0").mkdir(parents=True)
    (tmp_path / "models--lab--cervix/refs").mkdir()
    (tmp_path / "models--lab--cervix/refs/main").write_text("0")
    name, arguments, own = "vit_tiny_patch16_224", {"depth": 4}, {"mean": [0.7] * 3, "std": [0.2] * 3}
    network = saved(snapshot / "model.safetensors", name, **arguments)
    (snapshot / "config.json").write_text(
        json.dumps({"architecture": name, "model_args": arguments, "pretrained_cfg": own})
    )

    weights = fetch_weights("hf-hub:lab/cervix")
    assert (weights.name, weights.mean) == ("hf-hub:lab/cervix", (0.7,) * 3)
    expected = network.forward_features(normalised(weights))[:, 0]
    np.testing.assert_allclose(Backbone(weights, 64, "fp32").pool(PIXELS)[-1].cls, expected, atol=1e-3)
    with pytest.raises(UserError, match="HF_TOKEN"):
        fetch_weights("hf-hub:lab/absent")


def test_timms_own_repository_is_its_timm_name():
    assert fetch_weights("hf-hub:timm/resnet18.a1_in1k") == fetch_weights("resnet18.a1_in1k")


def test_fp32_is_never_tf32(seeded):
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = True
    TorchEngine(PooledStages(fetch_weights(seeded("resnet18")), 64), 64, "fp32", "cpu")
    assert not torch.backends.cudnn.allow_tf32
    assert not torch.backends.cuda.matmul.allow_tf32
