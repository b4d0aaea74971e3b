"""The whole job, from a folder of images to a registered model."""

import os
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, cast

from colpo_core.cohorts.cohort import Question
from colpo_core.files import Location
from colpo_core.imaging.synthetic import write_synthetic
from colpo_core.ingestion.ingest import Ingested, ingest
from colpo_core.pipeline.compute import cluster
from colpo_core.pipeline.training.region_train import RegionTrained
from colpo_core.pipeline.training.train import CohortOptions, Trained, train_on
from colpo_core.progress import say
from colpo_core.recipes.loading import RecipeLike, Settings, load_recipe
from colpo_core.store.catalog import read_dataset
from colpo_core.store.tables import IMAGES
from colpo_core.store.workspace import WorkspaceLike, open_workspace

DEMO_PATIENTS = 30


@dataclass(frozen=True)
class _Catalogued:
    images: int
    patients: int
    rejected: int
    ingested: Ingested


@dataclass(frozen=True)
class Ran(Trained, _Catalogued):
    pass


@dataclass(frozen=True)
class RanRegion(RegionTrained, _Catalogued):
    pass


@cluster.session()
def run(
    source: str | os.PathLike[str],
    *,
    target: str,
    recipe: RecipeLike = "default",
    settings: Settings = (),
    model_name: str | None = None,
    anonymous: bool = False,
    workspace: WorkspaceLike = None,
    **options: Any,
) -> Ran | RanRegion:
    """Ingest, extract, train, report and register. `options` are the other keywords of `ingest` and `train`."""
    chosen, opened = load_recipe(recipe, settings), open_workspace(workspace)
    question = Question(target, **{key: options.pop(key) for key in CohortOptions.__annotations__ if key in options})
    found = ingest(source, workspace=opened, **options)
    say(f"Catalogued {found.images:,} images of {found.patients:,} patients as {found.dataset}.")
    images = read_dataset(opened, found.dataset, [IMAGES])[IMAGES]
    trained = train_on(opened, found.dataset, question, chosen, model_name, anonymous, images)
    kind = Ran if isinstance(trained, Trained) else RanRegion
    return kind(found.images, found.patients, found.rejected, found, **vars(trained))


def demo(*, recipe: RecipeLike = "default", settings: Settings = (), workspace: WorkspaceLike = None) -> Ran:
    """`run` on generated images, half of them with a planted lesion. They stay in the workspace's `demo/`."""
    opened = open_workspace(workspace)
    kept = opened.root / "demo"
    with TemporaryDirectory() as scratch:
        sheet, made = write_synthetic(Path(scratch), DEMO_PATIENTS), Location.of(scratch)
        for file in made.files():
            (kept / file.path).write((made / file.path).read())
    # `new_root`, since the images' folder moves with the workspace.
    options: dict[str, Any] = {"name": "synthetic-demo", "synthetic": True, "new_root": True}
    ran = run(
        str(kept / sheet.name),
        target="finding",
        recipe=recipe,
        settings=settings,
        workspace=opened,
        **options,
    )
    return cast(Ran, ran)
