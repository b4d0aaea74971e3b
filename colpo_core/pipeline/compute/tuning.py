"""The Ray Tune side of `run_trials`."""

import io
import logging
import pickle
from collections.abc import Callable, Mapping, Sequence
from contextlib import redirect_stdout
from typing import Any, TypeVar

from ray import tune
from ray.tune.schedulers import TrialScheduler

from colpo_core.environment import environment
from colpo_core.files import Location
from colpo_core.pipeline.compute import cluster
from colpo_core.pipeline.compute.room import RoomCheck
from colpo_core.pipeline.compute.tune_storage import tune_filesystem
from colpo_core.progress import progress
from colpo_core.store.scratch import scratch_folder
from colpo_core.store.workspace import Workspace

T = TypeVar("T")

_TUNE_SETTINGS = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",  # MLflow is the record
    "RAY_AIR_NEW_OUTPUT": "0",  # the new output prints a banner however quiet it is told to be
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # or Ctrl-C would return as if the trials had ended
}


def tune_trials(
    function: Callable[..., T],
    trials: Sequence[Mapping[str, Any]],
    shared: Mapping[str, Any],
    workspace: Workspace,
    resources: Mapping[str, float],
    steps: int,
    unit: str,
    scheduler: TrialScheduler | None,
) -> list[T | None]:
    cluster.connect()
    RoomCheck().wait({name.upper(): amount for name, amount in resources.items() if name in ("cpu", "gpu")})
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)  # a failure is raised below, once
    with scratch_folder(workspace) as scratch:
        trainable = tune.with_parameters(_trial, function=function, trials=trials, shared=shared, outbox=scratch)
        quiet = redirect_stdout(io.StringIO())  # Tune prints a line for each trial, whatever its verbosity
        with environment(_TUNE_SETTINGS), quiet, progress(len(trials) * steps, "Training", unit) as bar:
            results = tune.Tuner(
                tune.with_resources(trainable, dict(resources)),
                param_space={"trial": tune.grid_search(list(range(len(trials))))},
                tune_config=tune.TuneConfig(reuse_actors=True, scheduler=scheduler),
                run_config=tune.RunConfig(
                    name="tune",
                    storage_path=scratch.path,
                    storage_filesystem=tune_filesystem(scratch),
                    failure_config=tune.FailureConfig(fail_fast=True),
                    callbacks=[_Progress(bar, steps)],
                    verbose=0,
                ),
            ).fit()
        for error in results.errors:
            cause = cluster.worded(error)
            raise RuntimeError(f"A trial failed: {error}") if cause is error else cause
        files = [scratch / str(number) for number in range(len(trials))]
        return [pickle.loads(file.read()) if scheduler is None or file.is_file() else None for file in files]


def _trial(
    config: dict[str, int],
    function: Callable[..., Any],
    trials: Sequence[Mapping[str, Any]],
    shared: Mapping[str, Any],
    outbox: Location,
) -> None:
    """The result goes through the workspace: Tune would copy it into its JSON state."""
    cluster.enter_worker()
    (outbox / str(config["trial"])).write(pickle.dumps(function(**shared, **trials[config["trial"]])))


class _Progress(tune.Callback):
    def __init__(self, bar: Any, steps: int) -> None:
        self.bar, self.steps, self.done = bar, steps, dict[str, int]()

    def on_trial_result(self, iteration: int, trials: Any, trial: Any, result: Any, **info: Any) -> None:
        self._reach(trial, min(self.done.get(trial.trial_id, 0) + 1, self.steps))

    def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        self._reach(trial, self.steps)

    def _reach(self, trial: Any, step: int) -> None:
        self.bar.update(step - self.done.get(trial.trial_id, 0))
        self.done[trial.trial_id] = step

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return tune.Callback, ()  # Tune pickles its configuration, and a progress bar holds a lock
