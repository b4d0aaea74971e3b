"""One function called with several sets of arguments: side by side as Ray Tune trials, or in turn in the driver."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, TypeVar

from colpo_core.pipeline.compute import driver
from colpo_core.progress import progress
from colpo_core.store.workspace import Workspace

if TYPE_CHECKING:
    from ray.tune.schedulers import TrialScheduler

T = TypeVar("T")

# A shorter trial is many small matrix operations. Their threads would mostly wait for each other,
# which beside a busy process takes ten times as long as one thread.
LEAST_SECONDS_FOR_THREADS = 3

_on_step: ContextVar[Callable[[], Any] | None] = ContextVar("on_step", default=None)


def run_trials(
    function: Callable[..., T],
    trials: Sequence[Mapping[str, Any]],
    shared: Mapping[str, Any],
    workspace: Workspace,
    resources: Mapping[str, float],
    *,
    seconds: float | None = None,
    steps: int = 1,
    unit: str = "fit",
    scheduler: TrialScheduler | None = None,
) -> list[T | None]:
    """`function(**shared, **trial)` for each trial; None for one that the scheduler stopped.

    `seconds` is a rough estimate for all trials together, on one core or on their GPU. Without one, with a
    scheduler and on a cluster, they are always Tune trials.
    A trial that fails fails the job. Arrays in `shared` reach the workers through shared memory: leave them unchanged.
    A trial that calls `report` does so at most `steps` times.
    """
    if scheduler or not driver.runs_in_driver(seconds):
        from colpo_core.pipeline.compute.tuning import tune_trials

        return tune_trials(function, trials, shared, workspace, resources, steps, unit, scheduler)
    results: list[T | None] = []
    on_gpu = bool(resources.get("gpu"))
    threads = None if on_gpu or (seconds or 0) >= LEAST_SECONDS_FOR_THREADS * len(trials) else 1
    with driver.as_worker(on_gpu, threads), progress(len(trials) * steps, "Training", unit) as bar:
        token = _on_step.set(bar.update)
        try:
            for trial in trials:
                results.append(function(**shared, **trial))
                bar.update(len(results) * steps - bar.n)
        finally:
            _on_step.reset(token)
    return results


def report(metrics: Mapping[str, Any]) -> None:
    """In a trial: one step is done. Under Tune, the scheduler sees `metrics` and may end the trial here."""
    if on_step := _on_step.get():
        on_step()
        return
    from ray import tune

    tune.report(dict(metrics))


def trial_threads() -> int:
    """In a trial: how many cores are its own. In the driver all are, unless it is short."""
    if share := driver.SHARE.get():
        return share.threads
    from ray import tune

    return max(1, int(tune.get_context().get_trial_resources().required_resources.get("CPU", 1)))
