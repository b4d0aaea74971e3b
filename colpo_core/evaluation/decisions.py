"""What referring by a test does to a population."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Referrals:
    """Shares of all the women who are tested."""

    found: float
    missed: float
    needless: float

    @classmethod
    def of(cls, positive: np.ndarray, referred: np.ndarray, prevalence: float) -> "Referrals":
        """From the test's sensitivity and specificity in a sample with both classes."""
        found = float(referred[positive].mean()) * prevalence
        return cls(found, prevalence - found, float(referred[~positive].mean()) * (1 - prevalence))

    @property
    def referred(self) -> float:
        return self.found + self.needless

    @property
    def ppv(self) -> float:
        return self.found / self.referred if self.referred > 1e-12 else np.nan

    @property
    def npv(self) -> float:
        return 1 - self.missed / (1 - self.referred) if self.referred < 1 - 1e-12 else np.nan

    def net_benefit(self, risk: float) -> float:
        """Cases found, less needless referrals at the odds of the risk from which a referral is worth it."""
        return self.found - self.needless * risk / (1 - risk)


def at_prevalence(probabilities: np.ndarray, assumed: float, prevalence: float) -> np.ndarray:
    """Probabilities that assume one prevalence, moved to another by Bayes' rule."""
    moved = probabilities * prevalence / assumed
    return moved / (moved + (1 - probabilities) * (1 - prevalence) / (1 - assumed))
