"""A feature store and batch job system for colposcopy images.

Each command of `colpo` is a function here. They are imported on first use, so `colpo --help` is instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from colpo_core.environment import NO_TELEMETRY, assign
from colpo_core.errors import UserError as UserError

assign(NO_TELEMETRY)

if TYPE_CHECKING:
    from colpo_core.cohorts.reserve import reserve as reserve
    from colpo_core.ingestion.download import download as download
    from colpo_core.ingestion.ingest import ingest as ingest
    from colpo_core.maintenance.delete import delete as delete
    from colpo_core.maintenance.export import export as export
    from colpo_core.maintenance.export import feature_matrix as feature_matrix
    from colpo_core.maintenance.gather_weights import gather_weights as gather_weights
    from colpo_core.maintenance.listing import list_datasets as list_datasets
    from colpo_core.maintenance.listing import list_feature_sets as list_feature_sets
    from colpo_core.maintenance.mend import compact as compact
    from colpo_core.maintenance.mend import repair as repair
    from colpo_core.maintenance.sql import sql as sql
    from colpo_core.maintenance.versions import list_models as list_models
    from colpo_core.maintenance.versions import promote as promote
    from colpo_core.pipeline.compute.cluster import session as session
    from colpo_core.pipeline.deployment.doctor import doctor as doctor
    from colpo_core.pipeline.deployment.submit import submit as submit
    from colpo_core.pipeline.explaining.explain import explain as explain
    from colpo_core.pipeline.explaining.explain_dataset import explain_dataset as explain_dataset
    from colpo_core.pipeline.explaining.explain_dataset import explain_run as explain_run
    from colpo_core.pipeline.extraction.extract import extract as extract
    from colpo_core.pipeline.inference.evaluate import evaluate as evaluate
    from colpo_core.pipeline.inference.predict import predict as predict
    from colpo_core.pipeline.inference.predict_dataset import predict_dataset as predict_dataset
    from colpo_core.pipeline.training.adapt import adapt as adapt
    from colpo_core.pipeline.training.audit import audit as audit
    from colpo_core.pipeline.training.compare import compare as compare
    from colpo_core.pipeline.training.repeat import repeat as repeat
    from colpo_core.pipeline.training.run import demo as demo
    from colpo_core.pipeline.training.run import run as run
    from colpo_core.pipeline.training.train import train as train
    from colpo_core.registry.server import server as server
    from colpo_core.registry.ui import ui as ui
    from colpo_core.review.server import start_review as start_review
    from colpo_core.validation.compare_runs import compare_runs as compare_runs
    from colpo_core.validation.external import score as score
    from colpo_core.validation.stored import study_report as study_report

_MODULES = {
    "adapt": "pipeline.training.adapt",
    "audit": "pipeline.training.audit",
    "compact": "maintenance.mend",
    "compare": "pipeline.training.compare",
    "compare_runs": "validation.compare_runs",
    "delete": "maintenance.delete",
    "demo": "pipeline.training.run",
    "doctor": "pipeline.deployment.doctor",
    "download": "ingestion.download",
    "evaluate": "pipeline.inference.evaluate",
    "explain": "pipeline.explaining.explain",
    "explain_dataset": "pipeline.explaining.explain_dataset",
    "explain_run": "pipeline.explaining.explain_dataset",
    "export": "maintenance.export",
    "extract": "pipeline.extraction.extract",
    "feature_matrix": "maintenance.export",
    "gather_weights": "maintenance.gather_weights",
    "ingest": "ingestion.ingest",
    "list_datasets": "maintenance.listing",
    "list_feature_sets": "maintenance.listing",
    "list_models": "maintenance.versions",
    "predict": "pipeline.inference.predict",
    "predict_dataset": "pipeline.inference.predict_dataset",
    "promote": "maintenance.versions",
    "repair": "maintenance.mend",
    "repeat": "pipeline.training.repeat",
    "reserve": "cohorts.reserve",
    "run": "pipeline.training.run",
    "score": "validation.external",
    "server": "registry.server",
    "session": "pipeline.compute.cluster",
    "sql": "maintenance.sql",
    "start_review": "review.server",
    "study_report": "validation.stored",
    "submit": "pipeline.deployment.submit",
    "train": "pipeline.training.train",
    "ui": "registry.ui",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return ["UserError", *_MODULES]
