"""Whether the model works in each subgroup, and whether it does more than tell the subgroups apart."""

from dataclasses import dataclass
from functools import cached_property

from colpo_core.evaluation.intervals import Estimate, paired, unpaired
from colpo_core.evaluation.scored import Scored
from colpo_core.report.groups import NOT_RECORDED, Groups


@dataclass(frozen=True)
class Subgroups:
    groups: Groups
    column_alone: Scored  # what the column predicts without the images

    @cached_property
    def reference(self) -> int:
        """The largest level that is recorded and shown."""
        groups = self.groups
        return max(
            range(len(groups.names)),
            key=lambda n: (not groups.is_hidden(n), groups.names[n] != NOT_RECORDED, groups.counts[n, -1]),
        )

    def difference(self, level: int) -> dict[str, Estimate]:
        """From the reference."""
        own, other = self.groups.metrics[level], self.groups.metrics[self.reference]
        return {name: unpaired(own[name], other[name]) for name in own}

    @cached_property
    def aurocs(self) -> dict[str, Estimate]:
        """Of the column alone and of the model within its levels, and each against the model over all patients."""
        cases, positive = self.groups.cases, self.groups.positive
        model, alone, within = (
            one.statistic("auroc", positive) for one in (cases, self.column_alone, cases.within(self.groups.levels))
        )
        return {
            "alone": alone.estimate,
            "model_less_alone": paired(model, alone),
            "within": within.estimate,
            "within_less_overall": paired(within, model),
        }
