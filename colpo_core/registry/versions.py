"""Registered models: adding a version, and finding the one that the user means."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import urlparse
from urllib.request import url2pathname

from mlflow.artifacts import download_artifacts
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException

from colpo_core.errors import UserError
from colpo_core.registry.tracking import Tracking, is_databricks

CHAMPION = "champion"


@dataclass(frozen=True)
class Found:
    uri: str
    folder: Path  # the MLflow model, on this machine


def check_model_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w .+()-]{0,199}", name):
        raise UserError(f'"{name}" cannot name a model. Use letters, digits, spaces and _ . + - ( ).')
    return name


def default_model_name(dataset: str, target: str) -> str:
    return re.sub(r"[^\w .+()-]", "_", f"{dataset}-{target}")[:200]


def register(tracking: Tracking, name: str, run_id: str, tags: Mapping[str, str], description: str = "") -> str:
    """Make the run's `model` artifact the next version of `name`, and return its URI."""
    client = tracking.client
    try:
        client.create_registered_model(name)
    except MlflowException as error:
        if error.error_code not in ("RESOURCE_ALREADY_EXISTS", "ALREADY_EXISTS"):
            raise
    source = f"{client.get_run(run_id).info.artifact_uri}/model"
    return uri_of(client.create_model_version(name, source, run_id, dict(tags), description=description))


def uri_of(version: ModelVersion) -> str:
    return f"models:/{version.name}/{version.version}"


def versions_of(tracking: Tracking, name: str) -> list[ModelVersion]:
    """Searched for by name, which is the one way that every kind of registry offers."""
    quoted = f'"{name}"' if "'" in name else f"'{name}'"
    return list(pages(tracking.client.search_model_versions, f"name = {quoted}"))


def pages(search: Callable[..., Any], *arguments: str) -> Iterator[Any]:
    page = search(*arguments, max_results=1000)
    yield from page
    while page.token:
        page = search(*arguments, max_results=1000, page_token=page.token)
        yield from page


def find_version(tracking: Tracking, model: str) -> ModelVersion:
    """NAME, NAME/VERSION or NAME@ALIAS, with or without `models:/`. A name means its champion, else its latest."""
    name, separator, which = (*re.split(r"([/@])", model.removeprefix("models:/"), maxsplit=1), "", "")[:3]
    if not tracking.exists:
        raise _no_model(model, "", "")
    client = tracking.client
    try:
        if separator == "@":
            return client.get_model_version_by_alias(name, which)
        if separator and which != "latest":
            return client.get_model_version(name, which)
        registered = client.get_registered_model(name)
        champion = None if separator else registered.aliases.get(CHAMPION)
        latest = max((int(version.version) for version in versions_of(tracking, name)), default=1)
        return client.get_model_version(name, str(champion or latest))
    except MlflowException as error:
        known = ", ".join(one.name for one in client.search_registered_models())
        raise _no_model(model, f": {error.message.rstrip('.')}", known) from None


def _no_model(model: str, cause: str, known: str) -> UserError:
    return UserError(
        f'There is no model "{model}"{cause}. Registered here: {known or "none"}. '
        "`colpo models` lists their versions; check --workspace and MLFLOW_TRACKING_URI."
    )


@contextmanager
def locate(tracking: Tracking, model: str) -> Iterator[Found]:
    """A registered model, any other MLflow URI, or a model's folder."""
    if model.startswith("models:/") or not (":/" in model or Path(model, "MLmodel").is_file()):
        version = find_version(tracking, model)
        model = uri_of(version)
        source = model if is_databricks(tracking.registry) else str(version.source)  # it keeps a copy of its own
    else:
        source = model
    if ":/" not in source or source.startswith("file:"):
        yield Found(model, Path(url2pathname(urlparse(source).path) if ":/" in source else source).resolve())
        return
    with TemporaryDirectory() as folder:
        try:
            uri = tracking.client.tracking_uri
            local = download_artifacts(source, dst_path=folder, tracking_uri=uri, registry_uri=tracking.registry or uri)
        except (MlflowException, OSError) as error:
            raise UserError(f"The model {model} cannot be fetched: {error}") from None
        yield Found(model, Path(local))
