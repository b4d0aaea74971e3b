"""What the user asks a report to show."""

from collections.abc import Sequence
from dataclasses import dataclass

from colpo_core.errors import UserError


@dataclass(frozen=True)
class StudyOptions:
    subgroups: Sequence[str] = ()  # each COLUMN, or COLUMN=CUT,CUT for numbers
    readers: Sequence[str] = ()  # each COLUMN, COLUMN>=NUMBER, COLUMN<=NUMBER or COLUMN=VALUE,VALUE
    characteristics: Sequence[str] = ()  # the columns of the patients' table; by default all that suit
    prevalence: float | None = None  # for the table of thresholds and the decision curve
    unverified: str | None = None  # a yes/no column: no reference test was done. Or COLUMN=VALUE,VALUE

    def __post_init__(self) -> None:
        for name in ("subgroups", "readers", "characteristics"):
            given = getattr(self, name)
            object.__setattr__(self, name, (given,) if isinstance(given, str) else tuple(dict.fromkeys(given)))
        if self.prevalence is not None and not 0 < self.prevalence < 1:
            raise UserError(f"--prevalence {self.prevalence:g} is not between 0 and 1. For 2%, give 0.02.")
