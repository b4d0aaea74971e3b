"""A workspace's one quantised network for some weights: it is measured once, and then read back."""

from dataclasses import replace

from colpo_core.networks.weights import Weights, ranges_from_json
from colpo_core.store.ledger import Ledger
from colpo_core.store.workspace import Workspace

SCHEME = 2  # Raise it when networks/quantised.py reads ranges otherwise.


def quantised(workspace: Workspace, weights: Weights, size: int) -> Weights:
    """Another machine would measure slightly other ranges, so the first commit stands."""
    ledger = Ledger(workspace, "quantised", f"{weights.sha256[:16]}-{size}-{SCHEME}")
    if not ledger.snapshot().about:
        from colpo_core.networks.ranges import ranges_of

        ranges = ranges_of(weights, size)
        ledger.revise(lambda base: ((), base.about or {"ranges": ranges}))
    return replace(weights, ranges=ranges_from_json((ledger.snapshot().about or {})["ranges"]))
