"""Stopping the poorer trials of a search early."""

from collections import defaultdict
from typing import Any

from ray.tune.schedulers import ASHAScheduler, FIFOScheduler

from colpo_core.pipeline.learners.network_trial import LOSS


class WithinSplits(FIFOScheduler):
    """Successive halving that compares a trial with those of its own split alone."""

    def __init__(self, epochs: int) -> None:
        super().__init__()
        grace = max(1, epochs // 16)
        self.halving: dict[int, ASHAScheduler] = defaultdict(
            lambda: ASHAScheduler(metric=LOSS, mode="min", max_t=epochs + 2, grace_period=grace, reduction_factor=2)
        )

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        scheduler = self.halving[result["split"]]
        if result["training_iteration"] == 1:
            scheduler.on_trial_add(tune_controller, trial)
        # Tune repeats a finished trial's last result, with `done` set.
        return self.CONTINUE if result.get("done") else scheduler.on_trial_result(tune_controller, trial, result)
