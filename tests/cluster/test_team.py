import json
import shutil
import sys

import pytest

from colpo_core.networks.hardware import best_precision
from tests.cluster.conftest import PATIENTS
from tests.cluster.machines import REPOSITORY, finish, install, output

pytestmark = pytest.mark.cluster


@pytest.fixture(scope="module")
def network(team, source):
    """An SE-CNN from `colpo submit`, whose recipe file only the desk has."""
    (team.desk.home / "tiny.yaml").write_text("extends: se-cnn\nepochs: 2\nimage_size: 32\ndenoise: false\nfolds: 2\n")
    team.colpo("ingest", source, "--name", "clinic")
    train = ["train", "clinic", "--target", "finding", "--recipe", "tiny.yaml", "--model-name", "net"]
    submit = team.desk.run("colpo", "submit", "--json", "--address", team.dashboard, "--", *train, folder=team.site.own)
    assert "Training" in submit.err.read_text()
    return json.loads(submit.out.read_text())


@pytest.fixture(params=["svm", "cnn"])
def model(request):
    request.getfixturevalue("survived" if request.param == "svm" else "network")
    return "clinic-finding" if request.param == "svm" else "net"


def test_a_job_outlives_a_worker_and_stores_every_feature_once(team, survived):
    result, shards_after_the_loss = survived
    assert shards_after_the_loss > 0
    assert team.nodes_that_finished_work() == {worker.address for worker in team.workers}
    blocks = team.colpo("sql", "SELECT count(*) AS n, count(DISTINCT image_id) AS images FROM features GROUP BY block")
    assert blocks == [{"n": 2 * PATIENTS, "images": 2 * PATIENTS}] * 5
    assert (result["images"], result["extracted"]) == (2 * PATIENTS, 2 * PATIENTS)


def test_workers_got_their_weights_through_ray(team, survived):
    for worker in team.workers:
        assert not (worker.home / "resnet18.safetensors").exists()
        [shipped] = (worker.home / ".cache/colpo/shipped").glob("*.safetensors")
        assert shipped.read_bytes() == (team.head.home / "resnet18.safetensors").read_bytes()


def test_the_model_is_registered_in_postgresql(team, survived):
    [version] = team.colpo("models", "clinic-finding")
    assert (version["model"], version["run_id"]) == (survived[0]["model"], survived[0]["run_id"])
    assert team.colpo("promote", "clinic-finding")["champion"] == version["model"]
    rows = team.desk.run(
        "psql", "-h127.0.0.1", "-Umlflow", "postgres", "-Atc", "SELECT name FROM registered_model_aliases"
    )
    assert rows.out.read_text() == "clinic-finding\n"


def test_submit_carries_a_recipe_and_returns_the_result(network):
    assert (network["status"], network["exit_status"]) == ("SUCCEEDED", 0)
    assert (network["result"]["model"], network["result"]["recipe"]) == ("models:/net/1", "tiny")


def test_a_job_says_that_a_worker_cannot_see_the_images(team, source):
    for machine in (team.desk, team.head):
        shutil.copytree(team.photos, machine.home / "mount")
    for worker in team.workers:
        (worker.home / "mount").mkdir()
    [sheet] = team.photos.glob("*.csv")
    command = ["run", f"mount/{sheet.name}", "--name", "local", "--target", "finding", "--recipe", "se-cnn"]
    submit = team.desk.run(
        "colpo", "submit", "--address", team.dashboard, "--", *command, folder=team.site.own, status=2
    )
    assert f"cannot see the images in {team.site.own}/mount" in output(submit)
    assert "The worker on worker" in output(submit)
    assert "Traceback" not in output(submit)


def test_submit_without_the_token_says_where_to_put_it(team):
    submit = team.desk.run("colpo", "submit", "--address", team.dashboard, "--", "doctor", RAY_AUTH_TOKEN="x", status=2)
    assert "~/.ray/auth_token" in output(submit)


def test_a_driver_on_a_node_sends_its_code_and_its_allocator_setting_to_workers(team):
    program = (
        "import os, colpo_core\n"
        "from colpo_core.pipeline.compute.placement import on_each_node, resolve_precision\n"
        "with colpo_core.session():\n"
        "    print(*set(on_each_node(lambda: os.environ['MALLOC_ARENA_MAX']).values()), resolve_precision('auto'))"
    )
    driver = team.head.run(sys.executable, "-c", program, RAY_ADDRESS=f"{team.head.address}:6379")
    assert driver.out.read_text().split() == ["1", best_precision("cpu")]


def test_batch_prediction_writes_an_answer_for_each_image(team, model):
    finish(team.start_job("predict", model, "clinic"))
    query = f"SELECT count(*) AS n, count(label) AS labels FROM answers WHERE model = 'models:/{model}/1'"
    [counts] = team.colpo("sql", query)
    assert counts["n"] == 2 * PATIENTS
    assert counts["labels"] > PATIENTS


def test_a_model_is_served_without_colpo_ray_or_a_network(team, model):
    shared, images = team.site.shared, sorted(team.photos.rglob("*.jpg"))[:4]
    images.insert(2, shared / "cut.jpg")
    images[2].write_bytes(images[0].read_bytes()[:2000])
    expected = team.colpo("predict", model, *images)
    download = ["mlflow", "artifacts", "download", "-u", f"models:/{model}/1", "-d", shared / model]
    team.desk.run(*download, MLFLOW_DISABLE_TELEMETRY="true")

    requirements = (shared / model / "requirements.txt").read_text().split()
    box = team.site.machine(f"box-{model}", install(shared / f"venv-{model}", requirements))
    box.run(
        "python", "-c", "import importlib.util as u; assert not u.find_spec('ray') and not u.find_spec('colpo_core')"
    )
    box.wait_for_port(box.start(REPOSITORY / "mlflow/serve.sh", shared / model), 5001)
    served = json.loads(
        box.run("python", REPOSITORY / "mlflow/client.py", "http://127.0.0.1:5001", *images).out.read_text()
    )
    box.power_off()

    assert [bool(answer["reason"]) for answer in served] == [False, False, True, False, False]
    for ours, theirs in zip(expected, served, strict=True):
        assert (ours["label"], ours["reason"]) == (theirs["label"], theirs["reason"])
        assert (theirs["probabilities"] or {}) == pytest.approx(ours["probabilities"] or {}, abs=0.02)
