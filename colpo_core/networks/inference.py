"""Running a trainable network over decoded images, in batches."""

import numpy as np
import torch

from colpo_core.networks.hardware import DTYPES, Precision, best_precision
from colpo_core.networks.memory import Images, gather, is_out_of_memory
from colpo_core.networks.speedups import forbid_tf32
from colpo_core.networks.trainable import Network

# A CPU is fastest on a batch that fits its cache.
_BATCH_SIZES = {"cpu": 8, "cuda": 64}


def infer(
    network: Network,
    pixels: np.ndarray | Images,
    indices: np.ndarray | None = None,
    precision: Precision | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Float32 logits and embeddings of `pixels[indices]`, in eval mode on the network's own device."""
    device = network.mean.device
    left = np.arange(len(pixels)) if indices is None else np.asarray(indices)
    batch_size = _BATCH_SIZES[device.type]
    logits, embeddings = [], []
    network.eval()
    with torch.no_grad(), autocast(device, precision):
        while len(left):
            try:
                batch = left[:batch_size]
                images = pixels[batch] if isinstance(pixels, Images) else gather(pixels, batch, device)
                embedding = network.embed(network.feature_map(images))
            except RuntimeError as error:
                if batch_size == 1 or not is_out_of_memory(error):
                    raise
                batch_size //= 2
                continue
            logits.append(network.output(embedding).float().cpu())
            embeddings.append(embedding.float().cpu())
            left = left[batch_size:]
    return torch.cat(logits).numpy(), torch.cat(embeddings).numpy()


def autocast(device: torch.device, precision: Precision | None) -> torch.autocast:
    """Mixed precision; None stands for the device's fastest."""
    dtype = getattr(torch, DTYPES[precision or best_precision(device.type)])
    if dtype is torch.float32:
        forbid_tf32()
        return torch.autocast(device.type, enabled=False)
    return torch.autocast(device.type, dtype)
