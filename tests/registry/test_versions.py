import pytest

from colpo_core import UserError
from colpo_core.files import Location
from colpo_core.registry.tracking import Tracking
from colpo_core.registry.versions import find_version, register
from colpo_core.store.workspace import Workspace, open_workspace


def test_a_version_leads_back_to_what_made_it(colpo, trained):
    workspace, run = trained
    [version] = colpo("models", "--workspace", workspace)
    assert (version["model"], version["run_id"]) == (run.model, run.run_id)
    assert (version["dataset"], version["target"], version["recipe"]) == ("clinic", "finding", "small")
    assert version["auroc"] == pytest.approx(vars(run.metrics["auroc"]))
    stored = colpo("sql", "SELECT feature_set FROM feature_sets", "--workspace", workspace)
    assert version["feature_sets"] == [row["feature_set"] for row in stored]


def test_folds_are_nested_runs(trained):
    client = Tracking(open_workspace(trained[0])).client
    experiment = client.get_run(trained[1].run_id).info.experiment_id
    folds = client.search_runs([experiment], f"tags.mlflow.parentRunId = '{trained[1].run_id}'")
    assert sorted(fold.data.params["fold"] for fold in folds) == ["0", "1", "2"]


def test_a_name_means_its_champion_or_else_its_latest(colpo, trained, copied):
    tracking, name = Tracking(open_workspace(copied)), "clinic-finding"
    register(tracking, name, trained[1].run_id, {})
    assert int(find_version(tracking, name).version) == 2
    assert colpo("promote", f"{name}/1", "--workspace", copied) == {"champion": f"models:/{name}/1", "previous": None}
    assert int(find_version(tracking, name).version) == 1
    assert colpo("promote", name, "--workspace", copied) == {
        "champion": f"models:/{name}/2",
        "previous": f"models:/{name}/1",
    }
    for wrong in (f"{name}/9", f"{name}/x", "other"):
        assert f"Registered here: {name}" in colpo("promote", wrong, "--workspace", copied, fails=True)
    assert [one["aliases"] for one in colpo("models", name, "--workspace", copied)] == [[], ["champion"]]


def test_listing_creates_no_workspace(colpo, tmp_path):
    assert colpo("models", "--workspace", tmp_path / "none") == []
    assert not (tmp_path / "none").exists()


def test_a_job_on_s3_needs_a_server(monkeypatch):
    monkeypatch.setenv("RAY_JOB_CONFIG_JSON_ENV_VAR", "{}")
    monkeypatch.setattr(Workspace, "create", lambda _: pytest.fail("it went to S3"))
    with pytest.raises(UserError, match="colpo server"):
        Tracking(Workspace(Location("s3://bucket/workspace"))).experiment("clinic")
