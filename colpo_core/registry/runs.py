"""A run's record in MLflow, with its folds as nested runs."""

import math
import platform
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from mlflow.entities import Metric, Param, RunTag

from colpo_core.evaluation.scoring import Estimate
from colpo_core.registry.liveness import end_killed_runs, heartbeat, life_tags
from colpo_core.registry.tracking import Tracking

LIBRARIES = (
    "colpo",
    "duckdb",
    "mlflow",
    "numpy",
    "opencv-python-headless",
    "pyarrow",
    "ray",
    "scikit-learn",
    "timm",
    "torch",
)


@dataclass(frozen=True)
class Run:
    tracking: Tracking
    experiment: str
    id: str

    def log(
        self,
        params: Mapping[str, Any] | None = None,
        metrics: Mapping[str, float] | None = None,
        tags: Mapping[str, Any] | None = None,
        history: Sequence[Mapping[str, Any]] = (),
    ) -> None:
        now = int(time.time() * 1000)
        values = [(name, value, 0) for name, value in (metrics or {}).items()]
        values += [(name, value, row["epoch"]) for row in history for name, value in row.items() if name != "epoch"]
        self.tracking.client.log_batch(
            self.id,
            [Metric(name, value, now, step) for name, value, step in values if math.isfinite(value)],
            [Param(name, str(value)) for name, value in (params or {}).items()],
            [RunTag(name, str(value)) for name, value in (tags or {}).items()],
        )

    def add_artifacts(self, folder: Path, under: str | None = None) -> None:
        self.tracking.client.log_artifacts(self.id, str(folder), under)

    @contextmanager
    def nested(self, name: str) -> Iterator["Run"]:
        with _running(self.tracking, self.experiment, name, {"mlflow.parentRunId": self.id}) as run:
            yield run


@contextmanager
def start_run(tracking: Tracking, experiment: str, name: str) -> Iterator[Run]:
    end_killed_runs(tracking)
    with _running(tracking, tracking.experiment(experiment), name, versions()) as run:
        yield run


def flat(estimates: Mapping[str, Estimate], prefix: str = "") -> dict[str, float]:
    """Estimates as MLflow metrics: `auroc`, `auroc_low`, `auroc_high`."""
    return {
        f"{prefix}{name}{suffix}": value
        for name, one in estimates.items()
        for suffix, value in (("", one.value), ("_low", one.low), ("_high", one.high))
    }


def versions() -> dict[str, str]:
    found = {"version.python": platform.python_version()}
    for name in LIBRARIES:
        try:
            found[f"version.{name}"] = version(name)
        except PackageNotFoundError:  # colpo itself, when a job runs from uploaded code
            continue
    return found


@contextmanager
def _running(tracking: Tracking, experiment: str, name: str, tags: dict[str, str]) -> Iterator[Run]:
    created = tracking.client.create_run(experiment, tags=tags | life_tags(), run_name=name)
    run = Run(tracking, experiment, created.info.run_id)
    status = "FAILED"
    try:
        with heartbeat(tracking.client, run.id):
            yield run
        status = "FINISHED"
    except KeyboardInterrupt:
        status = "KILLED"
        raise
    finally:
        tracking.client.set_terminated(run.id, status)
