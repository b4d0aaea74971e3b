"""The whole job, from a folder of images to a registered model."""

import os
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from colpo_core.cohorts.experiment import Experiment
from colpo_core.cohorts.selection import Question, resolve_cohort
from colpo_core.files import Location
from colpo_core.imaging.synthetic import write_synthetic
from colpo_core.ingestion.ingest import Ingested, ingest
from colpo_core.pipeline.compute import cluster
from colpo_core.pipeline.training.train import CohortOptions, Trained, conduct
from colpo_core.progress import say
from colpo_core.recipes.loading import RecipeLike, Settings, load_recipe
from colpo_core.report.options import StudyOptions
from colpo_core.runs.outcome import Reporting
from colpo_core.store.catalog import read_dataset
from colpo_core.store.tables import IMAGES
from colpo_core.store.workspace import WorkspaceLike, open_workspace

DEMO_PATIENTS = 30


@dataclass(frozen=True)
class Ran(Trained):
    images: int
    patients: int
    rejected: int
    ingested: Ingested


@cluster.session()
def run(
    source: str | os.PathLike[str],
    *,
    target: str,
    recipe: RecipeLike = "default",
    settings: Settings = (),
    estimator: Any = None,
    model_name: str | None = None,
    anonymous: bool = False,
    study: StudyOptions | None = None,
    workspace: WorkspaceLike = None,
    **options: Any,
) -> Ran:
    """Ingest, extract, train, report and register. `options` are the other keywords of `ingest` and `train`."""
    chosen, opened = load_recipe(recipe, settings, estimator), open_workspace(workspace)
    question = Question(target, **{key: options.pop(key) for key in CohortOptions.__annotations__ if key in options})
    found = ingest(source, workspace=opened, **options)
    say(f"Catalogued {found.images:,} images of {found.patients:,} patients as {found.dataset}.")
    experiment = Experiment.plan(resolve_cohort(opened, found.dataset, question), chosen)
    images = read_dataset(opened, found.dataset, [IMAGES])[IMAGES].to_pandas().assign(dataset=found.dataset)
    trained = conduct(experiment, model_name, Reporting(anonymous, study or StudyOptions()), images)
    return Ran(**vars(trained), images=found.images, patients=found.patients, rejected=found.rejected, ingested=found)


def demo(*, recipe: RecipeLike = "default", settings: Settings = (), workspace: WorkspaceLike = None) -> Ran:
    """`run` on generated images, half of them with a planted lesion. They stay in the workspace's `demo/`."""
    opened = open_workspace(workspace)
    opened.create()
    kept = opened.root / "demo"
    with TemporaryDirectory() as scratch:
        sheet, made = write_synthetic(Path(scratch), DEMO_PATIENTS), Location.of(scratch)
        for file in made.files():
            (kept / file.path).write((made / file.path).read())
    # `new_root`, since the images' folder moves with the workspace.
    options: dict[str, Any] = {"name": "synthetic-demo", "synthetic": True, "new_root": True}
    return run(
        str(kept / sheet.name),
        target="finding",
        recipe=recipe,
        settings=settings,
        workspace=opened,
        **options,
    )
