"""Seconds per explanation beside LIME and SHAP on the eager fp32 model, and whether sharing samples costs accuracy.

    python benchmarks/explain.py [--annocerv FOLDER] [--backbone NAME] [--size PIXELS] [--images N] [--planted]

The model is a ridge head on a backbone's CBF descriptor, fitted to generated photos or to AnnoCerv's Swede scores.
With --planted it counts, instead, how often each method's peak falls on a generated lesion.
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import timm
import torch

from colpo_core.evaluation.target import Target
from colpo_core.explanations.frame import Frame
from colpo_core.explanations.methods import METHODS, Method
from colpo_core.explanations.overlay import encoded
from colpo_core.explanations.perturbation import lime_values, shap_values, shared_values
from colpo_core.explanations.scoring import baselines, localisation
from colpo_core.explanations.subject import Subject
from colpo_core.explanations.superpixels import Superpixels
from colpo_core.heads.head import HeadSettings, fit_head
from colpo_core.heads.inner_folds import Examples
from colpo_core.imaging.preprocess import Preprocessing, prepare
from colpo_core.imaging.synthetic import synthetic_photo
from colpo_core.models.pooled import PooledClassifier
from colpo_core.networks.descriptors import selected
from colpo_core.networks.fetch import fetch_weights
from colpo_core.networks.hardware import best_precision, local_device

PHOTO_SIZE, TRAINING_PHOTOS = (800, 600), 80
EAGER_BATCH = 10  # lime's default
LIBRARIES = {"lime": lime_values, "shap": shap_values}


class Eager(PooledClassifier):
    """The same model as timm builds it."""

    @cached_property
    def network(self) -> torch.nn.Module:
        network = timm.create_model(self.weights[0].architecture, features_only=True)
        network.load_state_dict(self.weights[0].state(), strict=False)
        return network.eval().to(local_device())

    @torch.no_grad()
    def scores(self, pixels: np.ndarray) -> np.ndarray:
        images = (torch.tensor(pixels) / 255 - torch.tensor(self.weights[0].mean)) / torch.tensor(self.weights[0].std)
        vectors = []
        for batch in images.permute(0, 3, 1, 2).contiguous().split(EAGER_BATCH):
            blocks = self.network(batch.to(local_device()))
            vectors.append(torch.cat([x.amax((2, 3)) for x in blocks[:2]] + [x.mean((2, 3)) for x in blocks[2:]], 1))
        return self.head(torch.cat(vectors).numpy(force=True))


def labelled_photos(annocerv: Path | None, count: int) -> tuple[list[bytes], np.ndarray]:
    """One photo for each patient."""
    if annocerv is None:
        labels = np.arange(1, count + 1) % 2
        return [encoded(synthetic_photo(n, bool(y), PHOTO_SIZE).pixels) for n, y in enumerate(labels)], labels
    scores = np.loadtxt(annocerv / "swede_scores.csv", encoding="utf-8-sig")[:count]
    files = [min(annocerv.glob(f"**/Case {n + 1}/*Aceto*.jpg")) for n in range(len(scores))]
    return [file.read_bytes() for file in files], (scores >= 5).astype(int)


def fitted(backbone: str, size: int, photos: list[bytes], labels: np.ndarray) -> PooledClassifier:
    target, precision = Target("finding", ("no", "yes"), "yes"), best_precision(local_device())
    model = PooledClassifier(target, Preprocessing(size), precision, {}, (fetch_weights(backbone),), "cbf")
    pixels = np.stack([prepare(photo, model.preprocessing).pixels for photo in photos])
    features, each = np.hstack(selected(model.backbones[0].pool(pixels), "cbf")), np.arange(len(photos))
    settings = HeadSettings("ridge", [1.0], "z-score", inner_folds=2, seed=0, ordered=False)
    head = fit_head(features, Examples(labels, each, each, each >= 0), settings).linear
    return replace(model, state={"weight": head.weight, "bias": head.bias})


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def from_file_to_files(model: PooledClassifier, method: Method, photo: bytes) -> None:
    frame = Frame.of(photo, model)
    pixels = frame.prepared.pixels
    subject = Subject(model, pixels, int(model.scores(pixels[None]).argmax()))
    frame.files(method, subject, method.attribute(subject))


def compare(model: PooledClassifier, eager: Eager, photo: bytes) -> dict[str, float]:
    """Correlations are Pearson's, over superpixels."""
    subject = Subject(model, prepare(photo, model.preprocessing).pixels, explained=1)
    row: dict[str, float] = {}
    shared = shared_values(Superpixels(replace(subject, classifier=model.quickened(), seed=2)))
    for name, values in LIBRARIES.items():
        usual, row[f"seconds, usual {name}"] = timed(partial(values, Superpixels(replace(subject, classifier=eager))))
        correlations = np.corrcoef([usual, values(Superpixels(replace(subject, seed=1))), shared[name]])
        row[f"{name}: two seeds"], row[f"{name}: shared and own"] = correlations[0, 1], correlations[2, :2].mean()
    for name in ("evidence", "gradcam", "ensemble"):
        row[f"seconds, {name}"] = timed(partial(from_file_to_files, model, METHODS[name], photo))[1]
    return row


def speed_and_agreement(model: PooledClassifier, photos: list[bytes]) -> None:
    eager = Eager(model.target, model.preprocessing, "fp32", model.state, model.weights, model.descriptor)
    eager.scores(np.zeros((EAGER_BATCH, model.preprocessing.size, model.preprocessing.size, 3), np.uint8))
    for name in ("evidence", "gradcam"):
        from_file_to_files(model, METHODS[name], photos[0])
    rows = pd.DataFrame([compare(model, eager, photo) for photo in photos])
    means = rows.mean()
    print(rows.T.assign(mean=means).sort_index().round(3))
    usual = means["seconds, usual lime"] + means["seconds, usual shap"]
    for name in ("ensemble", "evidence", "gradcam"):
        print(f"{name} ({model.precision}): {usual / means[f'seconds, {name}']:.1f}x as fast as LIME and SHAP")


def planted(model: PooledClassifier, images: int) -> None:
    rows = []
    for seed in range(1000, 1000 + images):
        photo = synthetic_photo(seed, lesion=True)
        frame = Frame.of(encoded(photo.pixels), model)
        subject = Subject(model, frame.prepared.pixels, explained=1)
        usable = (method for method in METHODS.values() if method.suits(model))
        maps = {method.name: frame.spanning(method.attribute(subject).map) for method in usable}
        maps |= baselines(frame.size, seed)
        rows.append({name: localisation(values, photo.lesion_mask).peak_inside for name, values in maps.items()})
    print(f"Peaks on the lesion, of {images}:\n{pd.DataFrame(rows).sum().to_string()}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--backbone", default="resnet50.tv_in1k", help="a ResNet")
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--images", type=int, default=2)
    task = parser.add_mutually_exclusive_group()
    task.add_argument("--annocerv", type=Path)
    task.add_argument("--planted", action="store_true")
    given = parser.parse_args()
    photos, labels = labelled_photos(given.annocerv, TRAINING_PHOTOS + given.images)
    model = fitted(given.backbone, given.size, photos[given.images :], labels[given.images :])
    if given.planted:
        planted(model, given.images)
    else:
        speed_and_agreement(model, photos[: given.images])


if __name__ == "__main__":
    main()
