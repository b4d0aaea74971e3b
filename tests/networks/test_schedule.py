import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from colpo_core.errors import UserError
from colpo_core.networks.schedule import Schedule, class_weights, draw_batches


@settings(derandomize=True, deadline=None)
@given(st.integers(2, 300), st.integers(2, 64))
def test_an_epoch_has_every_image_and_no_batch_of_one(images, batch_size):
    schedule = Schedule(batch_size=batch_size, balance="none")
    batches = draw_batches(np.zeros(images), schedule, np.random.default_rng(0))
    assert 2 <= batches.shape[1] <= batch_size
    assert set(batches.flat) == set(range(images))
    assert batches.size - images < len(batches)


def test_balancing_evens_the_classes():
    labels = np.repeat([0, 2, 3], [80, 12, 4])
    drawn = labels[draw_batches(labels, Schedule(), np.random.default_rng(0))]
    assert np.bincount(drawn.flat).tolist() == [32, 0, 32, 32]
    assert np.bincount(labels, class_weights(labels)) == pytest.approx([32, 0, 32, 32])


@pytest.mark.parametrize("wrong", [{"batch_size": 1}, {"epochs": 0}, {"learning_rate": 0}, {"balance": "x"}])
def test_bad_settings_are_named(wrong):
    with pytest.raises(UserError, match=next(iter(wrong))):
        Schedule(**wrong)
