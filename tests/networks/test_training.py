import io

import numpy as np
import pytest
import torch
from torch import nn

from colpo_core.errors import UserError
from colpo_core.imaging.synthetic import synthetic_photo
from colpo_core.networks.inference import infer
from colpo_core.networks.schedule import Schedule
from colpo_core.networks.secnn import Block
from colpo_core.networks.trainable import Architecture, Network, build_network, restore_network
from colpo_core.networks.training import Trainer

ARCHITECTURE = Architecture("se-cnn", 2, image_size=32)
LABELS = np.arange(160) % 2
TRAIN, VALIDATION, TEST = np.split(np.arange(160), [96, 120])
GPU = pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))


@pytest.fixture(scope="module")
def pixels(tmp_path_factory):
    file = tmp_path_factory.mktemp("pixels") / "pixels.npy"
    np.save(file, [synthetic_photo(seed, bool(label), (32, 32)).pixels for seed, label in enumerate(LABELS)])
    return np.load(file, mmap_mode="r")


def small_trainer(pixels, labels=LABELS, validation=VALIDATION, device="cpu", **settings):
    """One SE block under a small head, since the loop is the same for every network."""
    torch.manual_seed(0)
    neck = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, 16), nn.Dropout())
    network = Network(ARCHITECTURE, Block(3, 16, residual=True), neck, nn.Linear(16, 2))
    schedule = Schedule(**{"epochs": 2, "fine_tune_epochs": 2, "batch_size": 8, "learning_rate": 0.01} | settings)
    return Trainer(network, pixels, labels, TRAIN[:17], validation, schedule, device)


def finish(trainer):
    while not trainer.done:
        trainer.epoch()
    return trainer


def same(a, b):
    return all(torch.equal(a[name], b[name]) for name in a)


@pytest.mark.parametrize("device", ["cpu", GPU])
def test_the_secnn_learns_a_planted_lesion(pixels, device):
    schedule = Schedule(epochs=3, fine_tune_epochs=1, batch_size=16)
    trainer = finish(Trainer(build_network(ARCHITECTURE), pixels, LABELS, TRAIN, VALIDATION, schedule, device))
    logits, embeddings = infer(restore_network(ARCHITECTURE, trainer.best_state()), pixels, TEST)
    assert np.mean(logits.argmax(1) == LABELS[TEST]) >= 0.9
    assert embeddings.shape == (len(TEST), 4096)
    assert [(row["epoch"], row["phase"]) for row in trainer.history] == [(1, 1), (2, 1), (3, 1), (4, 2)]


@pytest.mark.parametrize(
    "settings",
    [{}, {"freeze_first_phase": True, "balance": "none"}, {"precision": "fp16", "learning_rate": 1}],
)
def test_a_run_resumed_after_every_epoch_is_identical(pixels, settings):
    whole, resumed = finish(small_trainer(pixels, **settings)), small_trainer(pixels, **settings)
    while not resumed.done:
        resumed.epoch()
        torch.save(resumed.state_dict(), checkpoint := io.BytesIO())
        resumed = small_trainer(pixels, **settings)
        torch.manual_seed(99)
        resumed.load_state_dict(torch.load(io.BytesIO(checkpoint.getvalue()), weights_only=True))
    assert resumed.history == whole.history
    assert same(resumed.best_state(), whole.best_state())
    assert same(resumed.network.saved_state(), whole.best_state())


def test_the_frozen_phase_trains_only_the_head(pixels):
    trainer = small_trainer(pixels, epochs=1, freeze_first_phase=True)
    parameters = dict(trainer.network.named_parameters())
    start = trainer.network.saved_state()
    trainer.epoch()
    changed = {id(value) for name, value in parameters.items() if not torch.equal(value, start[name])}
    assert changed == {id(value) for name, value in parameters.items() if not name.startswith("body.")}
    trainer.epoch()
    assert not torch.equal(parameters["body.convolution.weight"], start["body.convolution.weight"])


def test_early_stopping_ends_a_phase_and_returns_to_the_best_epoch(pixels):
    # The better it learns, the worse it does on validation labels that are turned round.
    labels = np.where(np.isin(np.arange(160), VALIDATION), 1 - LABELS, LABELS)
    trainer = small_trainer(pixels, labels, epochs=50, fine_tune_epochs=3, patience=2)
    states = []
    while not trainer.done and trainer.epoch()["phase"] == 1:
        states.append(trainer.network.saved_state())
    best = np.argmin([row["validation_loss"] for row in trainer.history[: len(states)]])
    assert len(states) == best + 3 < 50
    assert same(states[-1], states[best])
    losses = [row["validation_loss"] for row in finish(trainer).history]
    assert trainer.best_epoch == np.argmin(losses) + 1


def test_other_images_do_not_reach_the_weights(pixels):
    blanked = np.array(pixels)
    blanked[17:] = 0
    a, b = small_trainer(pixels), small_trainer(blanked)
    a.epoch(), b.epoch()
    assert same(a.best_state(), b.best_state())


def test_without_validation_images_the_last_epoch_is_kept(pixels):
    trainer = finish(small_trainer(pixels, validation=VALIDATION[:0], patience=1))
    assert trainer.best_epoch == len(trainer.history) == 4


@pytest.mark.parametrize("device", ["cpu", GPU])
def test_batches_shrink_to_the_memory_there_is(pixels, device, capsys):
    def limit(_, inputs):
        if len(inputs[0]) > room:
            raise torch.OutOfMemoryError

    room, trainer = 3, small_trainer(pixels, device=device)
    trainer.network.body.register_forward_pre_hook(limit)
    assert np.isfinite(trainer.epoch()["validation_loss"])
    assert "2 pieces" in capsys.readouterr().err
    room = 1
    with pytest.raises(UserError, match="too little memory"):
        trainer.epoch()


def test_resident_images_give_the_same_weights(pixels, monkeypatch):
    copied = finish(small_trainer(pixels))
    monkeypatch.setattr("colpo_core.networks.memory.room_for_images", lambda _: 1e9)
    resident = small_trainer(own := np.array(pixels))
    resident.epoch()
    own[:] = 0
    assert same(finish(resident).best_state(), copied.best_state())


@pytest.mark.parametrize("place", ["learning", "statistics", "validation", "optimizer"])
@pytest.mark.parametrize("error", [torch.OutOfMemoryError(), RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED")])
def test_training_goes_on_wherever_memory_runs_out(pixels, monkeypatch, place, error):
    monkeypatch.setattr("colpo_core.networks.memory.room_for_images", lambda _: 1e9)
    trainer, failures = small_trainer(pixels), [error] * (6 if place == "validation" else 2)

    def fail(now):
        if now == place and failures:
            raise failures.pop()

    def forward(module, _):
        fail("learning" if torch.is_grad_enabled() else "statistics" if module.training else "validation")

    zeros_like = torch.zeros_like
    monkeypatch.setattr(torch, "zeros_like", lambda *given, **named: fail("optimizer") or zeros_like(*given, **named))
    trainer.network.body.register_forward_pre_hook(forward)
    assert np.isfinite(finish(trainer).history[-1]["validation_loss"])
    assert not failures
    assert trainer.network.body.norm.momentum == 0.1


def test_a_run_that_diverges_gives_no_model(pixels):
    trainer = small_trainer(pixels)
    nn.init.constant_(trainer.network.output.bias, float("nan"))
    with pytest.raises(UserError, match="learning_rate"):
        finish(trainer)
