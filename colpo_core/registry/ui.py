"""MLflow's pages for a workspace."""

from colpo_core.registry.liveness import end_killed_runs
from colpo_core.registry.server import LOOPBACK, serve
from colpo_core.registry.tracking import Tracking
from colpo_core.store.workspace import WorkspaceLike, open_workspace


def ui(*, port: int = 5000, workspace: WorkspaceLike = None) -> str:
    """Serve the workspace's runs and models on loopback until interrupted. Returns the address."""
    tracking = Tracking(open_workspace(workspace))
    if tracking.server and tracking.server.startswith("http"):
        return tracking.server
    end_killed_runs(tracking)
    options = ["--workers", "1", "--no-serve-artifacts", "--default-artifact-root", tracking.artifacts]
    options += ["--registry-store-uri", tracking.registry] if tracking.registry else []
    return serve(LOOPBACK, port, tracking.client.tracking_uri, options)
