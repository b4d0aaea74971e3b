import json
import re
from dataclasses import asdict

import pytest
import timm
import torch
from torch import nn
from torchvision import models

from colpo_core.errors import UserError
from colpo_core.networks.trainable import Architecture, build_network, restore_network
from colpo_core.networks.weights import Weights, file_hash

MEAN, STD = Architecture.mean, Architecture.std
PIXELS = torch.randint(256, (2, 64, 64, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
IMAGES = (PIXELS.permute(0, 3, 1, 2) / 255 - torch.tensor(MEAN)[:, None, None]) / torch.tensor(STD)[:, None, None]


def saved(state, name, folder):
    file = folder / "weights.pth"
    torch.save(dict(state), file)
    return Weights(name, name, MEAN, STD, file_hash(file), file)


def with_statistics(model):
    """Without fitted batch norm, a random deep network gives nearly the same output for every image."""
    torch.optim.swa_utils.update_bn([torch.cat([IMAGES, torch.randn(6, 3, 64, 64)])], model)
    return model.eval()


@pytest.mark.parametrize("name", ["vgg16", "resnet18", "googlenet", "densenet121", "mobilenet_v3_small", "mnasnet0_5"])
def test_torchvision_networks_equal_their_own_forward(name, tmp_path, monkeypatch):
    torch.manual_seed(0)
    if name == "vgg16":  # its 120 million dense weights would take most of this suite's time
        narrow = lambda n: 64 if n == 4096 else n  # noqa: E731
        linear = nn.Linear.__init__
        monkeypatch.setattr(nn.Linear, "__init__", lambda self, a, b: linear(self, narrow(a), narrow(b)))
    options = {"transform_input": True, "init_weights": False} if name == "googlenet" else {}
    model = with_statistics(models.get_model(name, num_classes=3, **options))
    state = model.state_dict()
    if name == "densenet121":  # the key names of the published file
        state = {re.sub(r"(layer\d+\.(norm|conv))([12])", r"\1.\3", k): v for k, v in state.items()}
    weights = saved(state, f"torchvision/{name}", tmp_path)

    network = build_network(Architecture(weights.name, 3, image_size=64), weights)
    last = [module for module in model.modules() if isinstance(module, nn.Linear)][-1]
    network.output[-1].load_state_dict(last.state_dict())
    feature_map = network.feature_map(PIXELS)
    assert feature_map.shape[2:] == (2, 2)
    expected = model(IMAGES)
    between_images = (expected[0] - expected[1]).abs().max()
    assert (network.classify(feature_map) - expected).abs().max() < between_images / 100


@pytest.mark.parametrize(("name", "side"), [("test_resnet", 2), ("test_convnext", 2), ("test_vit", 4)])
def test_timm_networks_are_restored_without_their_file(name, side, tmp_path):
    torch.manual_seed(0)
    options = {"img_size": 64, "global_pool": "token"} if name == "test_vit" else {}
    model = with_statistics(timm.create_model(name, **options))
    weights = saved(model.state_dict(), name, tmp_path)
    network = build_network(Architecture(name, 3, image_size=64), weights)
    weights.file.unlink()

    feature_map, features = network.feature_map(PIXELS), model.forward_features(IMAGES)
    expected = features[:, 1:].mean(1) if options else model.forward_head(features, pre_logits=True)
    assert feature_map.shape[2:] == (side, side)
    torch.testing.assert_close(network.embed(feature_map), expected, atol=1e-4, rtol=1e-3)
    head = [value for name, value in network.named_parameters() if not name.startswith("body.")]
    assert [tuple(value.shape) for value in head] == [(3, expected.shape[1]), (3,)]

    architecture = Architecture(**json.loads(json.dumps(asdict(network.architecture))))
    assert architecture == network.architecture
    assert torch.equal(restore_network(architecture, network.saved_state())(PIXELS), network(PIXELS))


def test_a_baseline_is_never_left_random(tmp_path):
    architecture = Architecture("torchvision/mnasnet0_5", 2, image_size=64)
    with pytest.raises(UserError, match="pretrained"):
        build_network(architecture)
    with pytest.raises(UserError, match="does not hold weights"):
        build_network(architecture, saved({"other": torch.zeros(1)}, architecture.network, tmp_path))


@pytest.mark.parametrize("wrong", [{"head": "wide"}, {"image_size": 31}, {"dropout": 50}])
def test_bad_settings_are_named(wrong):
    with pytest.raises(UserError, match=next(iter(wrong))):
        Architecture("se-cnn", 2, **wrong)
