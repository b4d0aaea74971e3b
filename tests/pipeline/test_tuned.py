"""The recipe `tuned`, on a small seeded transformer."""

import numpy as np
import pytest

import colpo_core
from colpo_core.cohorts.selection import Question, resolve_cohort
from colpo_core.networks.tuning import Tuner, draw_batches
from colpo_core.pipeline.learners import tuned
from colpo_core.pipeline.learners.learner import learner_for
from colpo_core.recipes.loading import load_recipe
from colpo_core.registry.loading import open_model
from colpo_core.runs.folds import fold_model
from colpo_core.store.workspace import open_workspace


@pytest.fixture
def recipe(seeded):
    settings = {"backbones": [seeded("resnet18"), seeded("test_vit")], "image_size": 96, "precision": "fp32"}
    return load_recipe("tuned", settings | {"folds": 3, "blocks": 2, "epochs": 12})


def held_out(workspace, run_id):
    query = f"SELECT path, fold, probabilities['lesion'] AS p FROM predictions WHERE run_id = '{run_id}' ORDER BY 1"
    return colpo_core.sql(query, workspace=workspace).to_pandas()


def test_a_killed_run_resumes_and_a_folds_model_gives_what_was_scored(copied, sheet, recipe, monkeypatch, capsys):
    def train(**settings):
        return colpo_core.train("clinic", target="finding", recipe=recipe, settings=settings, workspace=copied)

    whole, step, steps = train(), Tuner.step, iter(range(4))
    assert "Tuning the last 2 blocks of test_vit" in capsys.readouterr().err

    def interrupted(*arguments):
        if next(steps, None) is None:
            raise KeyboardInterrupt
        step(*arguments)

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(Tuner, "step", interrupted)
        train()
    resumed, scored = train(), held_out(copied, whole.run_id)
    assert "Resuming 2 trials" in capsys.readouterr().err
    assert held_out(copied, resumed.run_id).p.to_numpy() == pytest.approx(scored.p, abs=1e-4)
    assert whole.metrics["auroc"].value > 0.8

    rows, workspace = scored[scored.fold == 1], open_workspace(copied)
    with open_model(workspace, whole.model) as loaded:
        model = fold_model(workspace, whole.run_id, loaded.classifier, 1)
        answers = model.predict((sheet.parent / path).read_bytes() for path in rows.path)
        assert [answer.probabilities["lesion"] for answer in answers] == pytest.approx(rows.p.tolist(), abs=3e-3)
        pixels = model.prepare((sheet.parent / rows.path.iloc[0]).read_bytes()).pixels[None]
        assert not np.allclose(*(one.pool(pixels)[-1].gap for one in model.backbones[-2:]), atol=1e-3)
    [explained] = colpo_core.explain(whole.model, sheet.parent / rows.path.iloc[0], workspace=copied)
    assert explained.method == "evidence" and any(name.startswith("tuned test_vit") for name in explained.shares)
    assert train(folds=2).metrics["auroc"].value > 0.7  # two folds cannot calibrate each other


def test_the_size_follows_the_hardware(trained, recipe, monkeypatch):
    cohort = resolve_cohort(open_workspace(trained[0]), "clinic", Question("finding"))
    for budget, size in ((1e9, (6, 60)), (0, (3, 12))):
        monkeypatch.setattr(tuned, "BUDGET", budget)
        chosen = learner_for(cohort, load_recipe(recipe, {"blocks": 0, "epochs": 0})).recipe
        assert (chosen.blocks, chosen.epochs) == size


def test_every_patient_is_drawn_equally_often():
    cases = np.array([7, 3, 3, 3, 3, 5, 5])
    drawn = np.concatenate(draw_batches(cases, variants=4, epochs=60, seed=0))
    assert np.bincount(cases[drawn[:, 0]])[[3, 5, 7]].tolist() == [60] * 3
    assert (set(drawn[:, 0]), set(drawn[:, 1])) == (set(range(7)), set(range(4)))
