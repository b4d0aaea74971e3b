"""Extraction and SE-CNN training on one GPU, beside the usual scripts. It needs no Ray, MLflow or DuckDB.

    python benchmarks/gpu.py [--images 4096] [--backbone resnet50.tv_in1k]

Extraction goes from 800x600 JPEG files to CBF vectors in memory, after a pass that warms up. colpo's side is
what a worker does between its commits: threads decode ahead of the network. The usual script is timed as it
is, and again with a DataLoader, which is what its author would add on a GPU.
"""

import argparse
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import torch
import usual
from PIL import Image
from torch.utils.data import DataLoader, Dataset

from colpo_core.imaging.preprocess import Preprocessing, prepare
from colpo_core.imaging.synthetic import synthetic_photo
from colpo_core.networks.backbone import Backbone, join
from colpo_core.networks.descriptors import selected
from colpo_core.networks.fetch import fetch_weights
from colpo_core.networks.hardware import best_precision, local_device

DECODERS = min(16, os.cpu_count() or 1)


class Files(Dataset):
    def __init__(self, files):
        self.files = files

    def __len__(self):
        return len(self.files)

    def __getitem__(self, index):
        return usual.TRANSFORM(Image.open(self.files[index]).convert("RGB"))


def with_loader(model, files, device):
    loader = DataLoader(Files(files), 32, num_workers=DECODERS, pin_memory=device != "cpu")
    return np.concatenate([usual.describe(model, images.to(device)) for images in loader])


def colpo(backbone, files):
    pooled = []
    with ThreadPoolExecutor(DECODERS) as threads:
        pixels = threads.map(lambda file: prepare(file.read_bytes(), Preprocessing()).pixels, files)
        while batch := list(islice(pixels, backbone.batch)):
            pooled.append(backbone.pool(np.stack(batch)))
    return np.hstack(selected(join(pooled), "cbf"))


def write_photos(folder, count):
    """Shifted copies of a few generated photos: each file differs, and decodes as slowly as they do."""
    photos = [synthetic_photo(seed, seed % 2 == 1, (800, 600)).pixels for seed in range(min(count, 32))]
    files = [folder / f"{number}.jpg" for number in range(count)]
    for number, file in enumerate(files):
        Image.fromarray(np.roll(photos[number % 32], number // 32, axis=1)).save(file, quality=90)
    return files


def timed(extract, files):
    extract(files[:256])
    started = time.perf_counter()
    vectors = extract(files)  # they are on the host, so the GPU has finished
    return len(files) / (time.perf_counter() - started), vectors


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--device", default=local_device())
    parser.add_argument("--images", type=int, default=4096)
    parser.add_argument("--backbone", default="resnet50.tv_in1k", help="NAME or NAME=FILE")
    parser.add_argument("--no-training", action="store_true", help="time extraction alone")
    options = parser.parse_args()
    device, precision, weights = options.device, best_precision(options.device), fetch_weights(options.backbone)
    cv2.setNumThreads(1)

    with TemporaryDirectory() as folder:
        files = write_photos(Path(folder), options.images)
        model, backbone = (
            usual.load(f"{weights.name}={weights.file}", device),
            Backbone(weights, 224, precision, device),
        )
        plain, theirs = timed(lambda some: usual.extract(model, some, device=device), files)
        loaded, _ = timed(lambda some: with_loader(model, some, device), files)
        rate, ours = timed(lambda some: colpo(backbone, some), files)
    cosine = (ours * theirs).sum(1) / np.linalg.norm(ours, axis=1) / np.linalg.norm(theirs, axis=1)

    where = "the CPU" if device == "cpu" else torch.cuda.get_device_name(device)
    print(f"Extraction: {options.images} images, {weights.name}; {where}, {precision}, {DECODERS} decoding threads")
    print(f"the usual script  {plain:8.1f} images/s")
    print(f"with a DataLoader {loaded:8.1f} images/s")
    print(f"colpo             {rate:8.1f} images/s ({rate / plain:.1f}x and {rate / loaded:.1f}x)")
    print(f"least cosine      {cosine.min():8.4f} with the usual script, which resizes in another way\n", flush=True)
    if not options.no_training:
        subprocess.run([sys.executable, Path(__file__).with_name("secnn.py"), "--device", device], check=True)


if __name__ == "__main__":
    main()
