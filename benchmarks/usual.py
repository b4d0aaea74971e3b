"""The script that a researcher would write: Pillow, torchvision's transforms and an eager fp32 model.

python benchmarks/usual.py FOLDER OUT.npy [--backbone NAME]... [--batch 32] [--device cpu] [--loaders N]
"""

import argparse
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset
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


class Files(Dataset):
    def __init__(self, files):
        self.files = files

    def __len__(self):
        return len(self.files)

    def __getitem__(self, index):
        return TRANSFORM(Image.open(self.files[index]).convert("RGB"))


def extract(models, files, batch=32, device="cpu", loaders=0):
    """`loaders` are the processes that its author would add on a GPU."""
    loader = DataLoader(Files(files), batch, num_workers=loaders, pin_memory=device != "cpu")
    batches = (images.to(device, non_blocking=True) for images in loader)
    return np.concatenate([np.hstack([describe(model, images) for model in models]) for images in batches])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="a folder of JPEG files, or one file")
    parser.add_argument("out")
    parser.add_argument("--backbone", action="append", help="default: resnet50.tv_in1k")
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--loaders", type=int, default=0)
    given = parser.parse_args()
    photos = sorted(given.source.rglob("*.jpg")) if given.source.is_dir() else [given.source]
    networks = [load(name, given.device) for name in given.backbone or ["resnet50.tv_in1k"]]
    np.save(given.out, extract(networks, photos, given.batch, given.device, given.loaders))
