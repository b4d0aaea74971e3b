"""The script that a researcher would write: Pillow, torchvision's transforms and an eager fp32 model.

python benchmarks/usual.py FOLDER OUT.npy [--backbone NAME] [--batch 32] [--device cpu]
"""

import argparse
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image
from torchvision import transforms

TRANSFORM = transforms.Compose(
    [
        transforms.Resize((224, 224)),
        transforms.ToTensor(),
        transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    ]
)


def load(backbone, device="cpu"):
    """NAME, or NAME=FILE."""
    name, _, file = backbone.partition("=")
    options = {"img_size": 224, "out_indices": (2, 5, 8, 11)} if name.startswith("vit") else {}
    overlay = {"file": file} if file else None
    model = timm.create_model(name, pretrained=True, pretrained_cfg_overlay=overlay, features_only=True, **options)
    return model.eval().to(device)


@torch.no_grad()
def describe(model, images):
    """The CBF descriptor of a batch."""
    pooled = [x.amax((2, 3)) if n < 2 else x.mean((2, 3)) for n, x in enumerate(model(images))]
    return torch.cat(pooled, 1).cpu().numpy()


def extract(model, files, batch=32, device="cpu"):
    vectors = []
    for start in range(0, len(files), batch):
        images = torch.stack([TRANSFORM(Image.open(file).convert("RGB")) for file in files[start : start + batch]])
        vectors.append(describe(model, images.to(device)))
    return np.concatenate(vectors)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="a folder of JPEG files, or one file")
    parser.add_argument("out")
    parser.add_argument("--backbone", default="resnet50.tv_in1k")
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--device", default="cpu")
    given = parser.parse_args()
    photos = sorted(given.source.rglob("*.jpg")) if given.source.is_dir() else [given.source]
    np.save(given.out, extract(load(given.backbone, given.device), photos, given.batch, given.device))
