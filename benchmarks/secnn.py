"""SE-CNN training in images per second: colpo's Trainer beside the usual eager fp32 script.

    python benchmarks/secnn.py [--device cuda] [--compile]

Both sides train the same network on the same decoded images, with the same augmentation ranges, and
validate after each epoch. Each runs in a fresh process. The first epoch warms up and is reported apart.
"""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import torch
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, Dataset
from torchvision.transforms import InterpolationMode, v2

from colpo_core.imaging.augment import Augmentation
from colpo_core.imaging.synthetic import synthetic_photo
from colpo_core.networks.hardware import best_precision, local_device
from colpo_core.networks.schedule import Schedule
from colpo_core.networks.secnn import SECNN
from colpo_core.networks.trainable import SE_CNN, Architecture, build_network
from colpo_core.networks.training import Trainer

Epoch = Callable[[], object]


class Photos(Dataset):
    def __init__(self, pixels: np.ndarray, labels: np.ndarray, transform: v2.Transform) -> None:
        self.pixels, self.labels, self.transform = pixels, labels, transform

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        return self.transform(v2.functional.to_image(self.pixels[index])), self.labels[index]


def usual_script(pixels: np.ndarray, labels: np.ndarray, options: argparse.Namespace) -> Epoch:
    device, split, limits = options.device, options.images, Augmentation()
    vary = [
        v2.RandomHorizontalFlip(),
        v2.RandomVerticalFlip(),
        v2.RandomAffine(limits.rotation, (limits.translation,) * 2, interpolation=InterpolationMode.BILINEAR),
        v2.ColorJitter(limits.brightness, limits.contrast),
    ]
    normalise = [v2.ToDtype(torch.float32, scale=True), v2.Normalize(Architecture.mean, Architecture.std)]
    # Without loader processes a GPU would mostly wait, which would flatter colpo.
    # They are forked, as in a plain script. Spawned like this process, each would import torch and copy the images.
    forked = {"persistent_workers": True, "multiprocessing_context": "fork", "pin_memory": device != "cpu"}
    workers = {"num_workers": options.loaders, **forked} if options.loaders else {}
    train = Photos(pixels[:split], labels[:split], v2.Compose(vary + normalise))
    validation = Photos(pixels[split:], labels[split:], v2.Compose(normalise))
    train_loader = DataLoader(train, options.batch_size, shuffle=True, **workers)
    validation_loader = DataLoader(validation, options.batch_size, **workers)
    model = SECNN(2, image_size=options.size).to(device)
    optimizer = torch.optim.Adam(model.parameters(), 1e-4)

    def epoch() -> float:
        model.train()
        for images, targets in train_loader:
            optimizer.zero_grad()
            cross_entropy(model(images.to(device)), targets.to(device)).backward()
            optimizer.step()
        model.eval()
        with torch.no_grad():
            return sum(cross_entropy(model(x.to(device)), y.to(device)).item() for x, y in validation_loader)

    return epoch


def colpo(pixels: np.ndarray, labels: np.ndarray, options: argparse.Namespace) -> Epoch:
    network = build_network(Architecture(SE_CNN, 2, image_size=options.size))
    epochs = options.epochs + 2  # the timed epochs stay within one phase
    schedule = Schedule(epochs, batch_size=options.batch_size, patience=epochs, compile=options.compile)
    train, validation = np.split(np.arange(len(labels)), [options.images])
    return Trainer(network, pixels, labels, train, validation, schedule, options.device).epoch


def measure(side: Callable[..., Epoch], options: argparse.Namespace) -> tuple[float, float]:
    """Warm images per second, and the seconds by which the first epoch was longer than a warm one."""
    labels = np.arange(options.images + max(2, options.images // 8)) % 2
    size = (options.size, options.size)
    pixels = np.stack([synthetic_photo(seed, bool(label), size).pixels for seed, label in enumerate(labels)])
    clock = time.process_time if options.cpu_time else time.perf_counter
    epoch, marks = side(pixels, labels, options), [clock()]
    for _ in range(options.epochs + 1):
        epoch()  # ends by reading a loss, so the GPU has finished
        marks.append(clock())
        print(f"{side.__name__}: an epoch in {marks[-1] - marks[-2]:.1f} s", file=sys.stderr, flush=True)
    first, *warm = np.diff(marks)
    return options.images / np.mean(warm), first - np.mean(warm)


def in_fresh_process(side: Callable[..., Epoch], options: argparse.Namespace) -> tuple[float, float]:
    """The Trainer changes how its process allocates memory, which the other side must not inherit."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(measure, side, options).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--device", default=local_device())
    parser.add_argument("--images", type=int, help="training images: 128 on a CPU, 2240 on a GPU")
    parser.add_argument("--epochs", type=int, default=2, help="timed epochs, after one that warms up")
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--compile", action="store_true", help="use torch.compile, from an empty cache")
    parser.add_argument("--cpu-time", action="store_true", help="count CPU seconds, for a busy machine")
    parser.add_argument("--loaders", type=int, help="the usual script's processes: none on a CPU, 8 on a GPU")
    options = parser.parse_args()
    options.loaders = 8 * (options.device != "cpu") if options.loaders is None else options.loaders
    options.images = options.images or (128 if options.device == "cpu" else 2240)

    with tempfile.TemporaryDirectory() as cache:
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = cache
        usual, _ = in_fresh_process(usual_script, options)
        ours, warm_up = in_fresh_process(colpo, options)
    where = f"{options.device}, {best_precision(options.device)}, {torch.get_num_threads()} threads"
    print(f"SE-CNN training: {options.images} images of {options.size} px, batch {options.batch_size}; {where}")
    print(f"the usual script  {usual:8.1f} images/s")
    print(f"colpo             {ours:8.1f} images/s")
    print(f"ratio             {ours / usual:8.1f}x")
    print(f"warm-up           {warm_up:8.1f} s ({'with' if options.compile else 'no'} compiling)")


if __name__ == "__main__":
    main()
