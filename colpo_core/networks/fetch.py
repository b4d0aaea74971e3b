"""Finding weights by name: in a file, in the user's weights folder, in a cache, and only then online."""

import json
import os
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import quote

from platformdirs import user_cache_path

from colpo_core.errors import UserError
from colpo_core.networks.weights import Weights, file_hash
from colpo_core.progress import say

TORCHVISION = "torchvision/"
SUFFIXES = (".safetensors", ".pth", ".pt", ".bin")
HUB = "hf-hub:"
HUB_FILES = ("model.safetensors", "pytorch_model.bin")
# timm's modules of transformers that give their tokens as its VisionTransformer does, without being one.
OTHER_TRANSFORMERS = ("beit", "eva", "naflexvit", "tnt", "vision_transformer_relpos")
CHECKSUMS = "SHA256SUMS"


def fetch_weights(backbone: str, download: bool = True) -> Weights:
    """Weights for `NAME`, or for `NAME=FILE`. A name is timm's, `hf-hub:OWNER/NAME` or `torchvision/NAME`."""
    name, _, given = (part.strip() for part in backbone.partition("="))
    card = _card(name, download)
    file = Path(given).expanduser().absolute() if given else _in_folder(card["name"]) or _cached(card)
    if file is None and not download:
        raise UserError(
            f"The weights of {name} are not on this machine. The first job downloads them; with no internet, "
            "run `colpo weights` on another machine and set COLPO_WEIGHTS."
        )
    file = file or _download(card)
    if not file.is_file():
        raise UserError(f"There is no weights file {file}. Put it there, or correct the path after {name}=.")
    sha256 = file_hash(file)
    _check_listed(file, sha256)
    return Weights.from_json(card | {"sha256": sha256, "ranges": ()}, file)


def file_stem(name: str) -> str:
    """What a network's file is called in a weights folder."""
    return name.replace("/", "-").replace(":", "-")


def _in_folder(name: str) -> Path | None:
    if not (folder := os.environ.get("COLPO_WEIGHTS")):
        return None
    files = (Path(folder).expanduser().resolve() / f"{file_stem(name)}{suffix}" for suffix in SUFFIXES)
    return next((file for file in files if file.is_file()), None)


def _check_listed(file: Path, sha256: str) -> None:
    sums = file.with_name(CHECKSUMS)
    lines = sums.read_text().splitlines() if sums.is_file() else []
    if any(line[66:] == file.name and line[:64] != sha256 for line in lines):
        raise UserError(f"{file} does not match its checksum in {sums}. Copy the folder again.")


def _card(name: str, download: bool) -> dict[str, Any]:
    """What the library knows of a name. It is kept, since importing timm takes seconds."""
    kept = user_cache_path("colpo") / f"cards-timm-{version('timm')}" / f"{quote(name, safe='')[:200]}.json"
    try:
        return json.loads(kept.read_text())
    except (OSError, ValueError):
        if name.startswith(HUB):
            card = _hub_card(name.removeprefix(HUB), download)
        else:
            card = _torchvision_card(name) if name.startswith(TORCHVISION) else _timm_card(name)
    with suppress(OSError):  # a read-only home
        kept.parent.mkdir(parents=True, exist_ok=True)
        kept.write_text(json.dumps(card))
    return card


def _timm_card(name: str) -> dict[str, Any]:
    import difflib

    import timm

    known = timm.list_models(include_tags=True)
    if name not in known and name not in timm.list_models():
        near = ", ".join(difflib.get_close_matches(name.lower(), known)) or "resnet50.tv_in1k"
        raise UserError(f'timm has no network "{name}". Did you mean {near}? For a local file, write NAME=FILE.')
    architecture = name.partition(".")[0]
    config = timm.get_pretrained_cfg(name)
    return {
        "name": f"{architecture}.{config.tag}" if config.tag else architecture,  # type: ignore[union-attr]
        "architecture": architecture,
        "mean": config.mean,  # type: ignore[union-attr]
        "std": config.std,  # type: ignore[union-attr]
        "hub": config.hf_hub_id,  # type: ignore[union-attr]
        "quarters": timm.models.is_model_in_modules(architecture, OTHER_TRANSFORMERS),
    }


def _hub_card(repository: str, download: bool) -> dict[str, Any]:
    """timm's own repositories go by their timm names, so that both spellings share their features."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if repository.startswith("timm/"):
        return _timm_card(repository.removeprefix("timm/"))
    try:
        file = try_to_load_from_cache(repository, "config.json")
        file = (
            file if isinstance(file, str) else hf_hub_download(repository, "config.json", local_files_only=not download)
        )
        config = json.loads(Path(file).read_bytes())
        card = _timm_card(config["architecture"])
    except UserError:
        raise
    except Exception as error:
        raise UserError(
            f"{HUB}{repository} gave no timm config.json ({type(error).__name__}). Check the name and that it is a "
            "timm model, and set HF_TOKEN if it is gated. With no internet, write ARCHITECTURE=FILE."
        ) from error
    own, arguments = config.get("pretrained_cfg", config), config.get("model_args")
    card |= {key: own[key] for key in ("mean", "std") if key in own}
    return card | {"name": HUB + repository, "hub": repository, "arguments": json.dumps(arguments) if arguments else ""}


def _torchvision_card(name: str) -> dict[str, Any]:
    from torchvision import models

    if (short := name.removeprefix(TORCHVISION)) not in models.list_models(models):
        raise UserError(f'torchvision has no classifier "{short}". See torchvision.models.list_models().')
    weights = next(iter(models.get_model_weights(short)))
    transforms = weights.transforms()
    return {
        "name": name,
        "architecture": name,
        "mean": transforms.mean,
        "std": transforms.std,
        "url": weights.url,
    }


def _cached(card: dict[str, Any]) -> Path | None:
    """hf_hub_download would ask the server for news even when the file is cached."""
    if "url" in card:
        return file if (file := _torch_cache(card["url"])).is_file() else None
    from huggingface_hub import try_to_load_from_cache

    found = (try_to_load_from_cache(card["hub"], name) for name in HUB_FILES if card["hub"])
    return next((Path(file) for file in found if isinstance(file, str)), None)


def _download(card: dict[str, Any]) -> Path:
    name, where = card["name"], card.get("url") or f"https://huggingface.co/{card['hub'] or 'timm'}"
    say(f"Downloading {name} from {where}")
    try:
        if "url" not in card:
            from huggingface_hub import errors, hf_hub_download

            with suppress(errors.EntryNotFoundError):
                return Path(hf_hub_download(card["hub"], HUB_FILES[0]))
            return Path(hf_hub_download(card["hub"], HUB_FILES[1]))
        from torch import hub

        file = _torch_cache(where)
        file.parent.mkdir(parents=True, exist_ok=True)
        hub.download_url_to_file(where, str(file), hash_prefix=file.stem.rpartition("-")[2])
        return file
    except Exception as error:
        raise UserError(
            f"The weights of {name} could not be downloaded ({type(error).__name__}). Get the file on a machine that "
            f"can reach {where}, by hand or with `colpo weights`. Then write {name}=FILE where you name the network, "
            f"or keep it as {file_stem(name)}.safetensors (or .pth) in a folder and set COLPO_WEIGHTS to that folder."
        ) from error


def _torch_cache(url: str) -> Path:
    from torch import hub

    return Path(hub.get_dir()) / "checkpoints" / url.rpartition("/")[2]
