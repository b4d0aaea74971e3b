"""Listing registered models, and choosing the one that a name means."""

from dataclasses import dataclass

from mlflow.exceptions import MlflowException

from colpo_core.evaluation.scoring import Estimate
from colpo_core.registry.liveness import end_killed_runs
from colpo_core.registry.tracking import Tracking
from colpo_core.registry.versions import CHAMPION, find_version, pages, uri_of, versions_of
from colpo_core.store.workspace import WorkspaceLike, open_workspace


@dataclass(frozen=True)
class Version:
    model: str  # its URI
    name: str
    version: int
    aliases: list[str]
    dataset: str | None  # a team's server may hold models that colpo did not make
    target: str | None
    recipe: str | None
    feature_sets: list[str]
    synthetic: bool
    run_id: str | None
    auroc: Estimate | None  # on held-out patients; None if its run has none


@dataclass(frozen=True)
class Promoted:
    champion: str
    previous: str | None


def list_models(name: str | None = None, *, workspace: WorkspaceLike = None) -> list[Version]:
    """The versions of every model or of one, oldest first."""
    tracking = Tracking(open_workspace(workspace))
    if name:
        name = find_version(tracking, name).name
    elif not tracking.exists:
        return []
    end_killed_runs(tracking)
    client = tracking.client
    names = [name] if name else [model.name for model in pages(client.search_registered_models)]
    aliases = {name: client.get_registered_model(name).aliases for name in names}
    found = [
        Version(
            uri_of(one),
            one.name,
            int(one.version),
            sorted(alias for alias, number in aliases[one.name].items() if int(number) == int(one.version)),
            one.tags.get("dataset"),
            one.tags.get("target"),
            one.tags.get("recipe"),
            [each for each in one.tags.get("feature_sets", "").split(",") if each],
            one.tags.get("synthetic") == "true",
            one.run_id,
            _auroc(tracking, one.run_id),
        )
        for name in names
        for one in versions_of(tracking, name)
    ]
    return sorted(found, key=lambda one: (one.name, one.version))


def promote(model: str, *, workspace: WorkspaceLike = None) -> Promoted:
    """Make NAME/VERSION, or a name's latest version, the champion: the version that the bare name means."""
    tracking, model = Tracking(open_workspace(workspace)), model.removeprefix("models:/")
    version = find_version(tracking, model if "/" in model or "@" in model else f"{model}/latest")
    tracking.check_writable()
    before = tracking.client.get_registered_model(version.name).aliases.get(CHAMPION)
    tracking.client.set_registered_model_alias(version.name, CHAMPION, version.version)
    return Promoted(uri_of(version), f"models:/{version.name}/{before}" if before else None)


def _auroc(tracking: Tracking, run_id: str | None) -> Estimate | None:
    try:
        metrics = tracking.client.get_run(run_id).data.metrics if run_id else {}
    except MlflowException:
        return None
    bounds = (metrics.get(name, float("nan")) for name in ("auroc_low", "auroc_high"))
    return Estimate(metrics["auroc"], *bounds) if "auroc" in metrics else None
