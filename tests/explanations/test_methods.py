from dataclasses import asdict, replace

import numpy as np
import pytest
import torch

from colpo_core.errors import UserError
from colpo_core.evaluation.target import Target
from colpo_core.explanations.frame import Frame
from colpo_core.explanations.methods import METHODS, choose_methods
from colpo_core.explanations.overlay import encoded
from colpo_core.explanations.scoring import baselines, localisation, randomised, similarity
from colpo_core.explanations.subject import Subject
from colpo_core.imaging.preprocess import Preprocessing
from colpo_core.imaging.synthetic import synthetic_photo
from colpo_core.models.end_to_end import NetworkClassifier
from colpo_core.models.segmentation import ABSENT, PRESENT, SegmentationModel
from colpo_core.networks.trainable import Architecture, build_network

VIT = "vit_small_patch14_dinov2.lvd142m"
THREE = Target("cin", ("1", "2", "3"))


def hits(model, name, photos):
    maps = (METHODS[name].attribute(Subject(model, photo.pixels, 1)).map for photo in photos)
    return sum(photo.lesion_mask.flat[values.argmax()] for photo, values in zip(photos, maps, strict=True))


def test_peaks_fall_on_a_planted_lesion(fitted, planted):
    model, photos = fitted(["resnet18.a1_in1k"], 128), planted(30, 128)
    found = {name: hits(model, name, photos) for name in ("evidence", "gradcam")}
    assert min(found.values()) >= 27, found


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ensemble", "shap", "lime"])
def test_peaks_of_sampled_methods_fall_on_a_planted_lesion(fitted, seeded, planted, name):
    assert hits(fitted([seeded("resnet18")], 48), name, planted(10, 48)) >= 9


def test_the_centre_does_not_find_a_planted_lesion(planted):
    centre = baselines((64, 64), seed=0)["centre"]
    assert not any(localisation(centre, photo.lesion_mask).peak_inside for photo in planted(30, 64))


@pytest.mark.parametrize("explained", range(3))
def test_evidence_sums_to_the_score_among_three_classes(small_model, planted, explained):
    rng = np.random.default_rng(0)
    state = {"weight": rng.normal(0, 0.05, (3, small_model.head.weight.shape[1])), "bias": rng.normal(size=3)}
    model, pixels = replace(small_model, target=THREE, state=state), planted(1, 64)[0].pixels
    logits, found = model.scores(pixels[None])[0], METHODS["evidence"].attribute(Subject(model, pixels, explained))
    score = logits[explained] - np.delete(logits, explained).mean()
    assert found.map.sum() == pytest.approx(score, abs=1e-3) == sum(found.shares.values())
    assert len(found.shares) == 5 + 1


def test_weighted_evidence_sums_to_the_score(fitted, seeded, planted):
    model = fitted([seeded("resnet18")], 64, "weighted", photos=20)
    subject = Subject(model, planted(1, 64)[0].pixels, 1)
    assert METHODS["evidence"].attribute(subject).map.sum() == pytest.approx(
        subject.scores(subject.pixels[None])[0], abs=1e-3
    )


def test_weighted_maps_find_the_lesion_and_not_the_middle_of_the_weights(fitted, planted):
    model, photos = fitted(["resnet18.a1_in1k"], 128, "weighted"), planted(20, 128)
    found = {name: hits(model, name, photos) for name in ("evidence", "gradcam")}
    assert min(found.values()) >= 15, found


def test_a_cropped_map_returns_to_its_place(small_model):
    photo = synthetic_photo(7, lesion=True)
    border = ((0, 120), (240, 0))
    pixels, lesion = np.pad(photo.pixels, (*border, (0, 0))), np.pad(photo.lesion_mask, border)
    frame = Frame.of(encoded(pixels), NetworkClassifier(THREE, Preprocessing(64, "crop"), "fp32", {}, architecture={}))
    subject = Subject(small_model, frame.prepared.pixels, 1)
    values = frame.spanning(METHODS["evidence"].attribute(subject).map, keep_sum=True)
    assert values.shape == lesion.shape
    whiteness = frame.spanning(frame.prepared.pixels.min(axis=2))
    assert localisation(whiteness, lesion).overlap > 0.9
    assert frame.prepared.box[0] > 0.2
    assert not values[:, : round(0.2 * 560)].any()
    assert values.sum() == pytest.approx(subject.scores(subject.pixels[None])[0], abs=1e-3)


@pytest.mark.parametrize("name", ["evidence", "gradcam"])
def test_maps_change_with_randomised_weights(small_model, planted, name):
    subject = Subject(small_model, planted(1, 64)[0].pixels, 1)
    others = [METHODS[name].attribute(replace(subject, classifier=randomised(small_model, n))) for n in range(8)]
    assert np.mean([abs(similarity(METHODS[name].attribute(subject).map, one.map)) for one in others]) < 0.6


def test_gradcam_of_the_se_cnn_is_the_papers_formula(planted):
    architecture, pixels = Architecture("se-cnn", 3, image_size=64), planted(1, 64)[0].pixels
    network = build_network(architecture)
    state = {name: value.numpy() for name, value in network.saved_state().items()}
    model = NetworkClassifier(THREE, Preprocessing(64), "fp32", state, architecture=asdict(architecture))
    assert choose_methods(model) == [METHODS["gradcam"]]
    with pytest.raises(UserError, match="not a linear head"):
        choose_methods(model, "evidence")

    block_5, peaks = network.feature_map(torch.tensor(pixels[None])), []
    logits = network.classify(block_5)[0]
    for explained in range(3):
        (gradients,) = torch.autograd.grad(logits[explained] - logits.mean(), block_5, retain_graph=True)
        cam = (gradients.mean((2, 3), keepdim=True) * block_5).sum(1, keepdim=True).detach()
        cam = torch.nn.functional.interpolate(cam, size=64, mode="bilinear").relu()[0, 0].numpy()
        found = METHODS["gradcam"].attribute(Subject(model, pixels, explained)).map
        assert np.allclose(found, cam / (cam.max() or 1), atol=1e-2)
        peaks.append(found.max())
    assert max(peaks) == 1


def test_a_region_model_is_explained_by_its_own_map(small_model, planted):
    weight = np.random.default_rng(0).normal(0, 0.05, (1, 1024))
    state = {"weight": weight, "bias": np.zeros(1), "threshold": np.array(0.437)}
    target = Target("lesion_mask", (ABSENT, PRESENT), PRESENT)
    model = SegmentationModel(target, small_model.preprocessing, small_model.precision, state, small_model.weights)
    frame, (method,) = Frame.of(encoded(planted(1, 64)[0].pixels), model), choose_methods(model)
    found = method.attribute(Subject(model, frame.prepared.pixels, 1))
    assert np.allclose(found.map, model.region(frame.prepared.pixels[None])[0])
    assert "outline_0.44.jpg" in frame.files(method, Subject(model, frame.prepared.pixels, 1), found)
    with pytest.raises(UserError, match="Choose from region, ensemble"):
        choose_methods(model, "gradcam")


@pytest.mark.slow
def test_class_tokens_count_in_the_sum_and_have_no_position(fitted, seeded, planted):
    model = fitted([seeded("resnet18"), VIT], 56, "tokens", photos=8)
    subject = Subject(model, planted(1, 56)[0].pixels, 1)
    found = METHODS["evidence"].attribute(subject)
    assert found.map.sum() == pytest.approx(subject.scores(subject.pixels[None])[0], abs=1e-3)
    assert f"{VIT} block 4" in found.shares

    tokens_only = fitted([VIT], 56, "tokens", photos=8)
    assert choose_methods(tokens_only) == [METHODS["ensemble"]]
    with pytest.raises(UserError, match="other than class tokens"):
        choose_methods(tokens_only, "gradcam")
