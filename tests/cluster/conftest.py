"""A team's site: S3, PostgreSQL and MLflow on one machine, and a Ray head and two workers that lack colpo."""

import json
import secrets
import shutil
import tomllib
from dataclasses import dataclass
from pathlib import Path

import boto3
import pytest
import requests
from botocore.config import Config

from colpo_core.imaging.synthetic import write_synthetic
from tests.cluster.machines import REPOSITORY, Machine, Site, finish, install, output, site, wait_for
from tests.s3 import BUCKET, s3_server

PATIENTS = 48
WORKSPACE = f"s3://{BUCKET}/workspace"


@dataclass
class Team:
    site: Site
    desk: Machine  # it has colpo, and runs the servers
    head: Machine
    workers: list[Machine]
    photos: Path
    dashboard: str

    def colpo(self, *arguments):
        return json.loads(self.desk.run("colpo", *arguments, "--json").out.read_text())

    def start_job(self, script, *arguments):
        submit = ["ray", "job", "submit", "--address", self.dashboard, "--working-dir", "."]
        job = ["python", f"jobs/{script}.py", *arguments, "--workspace", WORKSPACE]
        return self.desk.start(*submit, "--", *job, folder=REPOSITORY)

    def state(self, kind):
        """Ray's own list of nodes, actors or tasks."""
        token = {"Authorization": f"Bearer {self.desk.variables['RAY_AUTH_TOKEN']}"}
        with self.desk.network(), requests.Session() as session:
            session.trust_env = False
            answer = session.get(f"{self.dashboard}/api/v0/{kind}?limit=10000", headers=token, timeout=60)
        return answer.json()["data"]["result"]["result"] if answer.ok else []

    def nodes_that_finished_work(self):
        addresses = {node["node_id"]: node["node_ip"] for node in self.state("nodes")}
        tasks = [task for task in self.state("tasks") if task["name"] == "_Host.work" and task["state"] == "FINISHED"]
        return {addresses.get(task["node_id"]) for task in tasks} - {None}


@pytest.fixture(scope="module")
def team(seeded):
    with site() as here:
        dependencies = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["dependencies"]
        python = install(here.shared / "nodes", dependencies)
        desk = here.machine("desk")
        head, *workers = (here.machine(name, python) for name in ("head", "worker1", "worker2"))
        here.connect(desk, head, *workers)
        head.run("python", "-c", "import colpo_core", status=1)
        database = _start_postgresql(desk)
        _start_ray(desk, head, workers, _start_s3(here, desk), database)
        shutil.copy(seeded("resnet18").partition("=")[2], head.home / "resnet18.safetensors")
        team = Team(here, desk, head, workers, here.shared / "photos", f"http://{head.address}:8265")
        desk.variables |= {"COLPO_WORKSPACE": WORKSPACE}
        wait_for(lambda: len(team.state("nodes")) == 3, "three nodes")
        yield team


@pytest.fixture(scope="module")
def source(team):
    """A sheet on S3, beside its images."""
    sheet = write_synthetic(team.photos, PATIENTS)
    with team.desk.network():
        bucket = _bucket(team.desk.variables)
        for file in filter(Path.is_file, team.photos.rglob("*")):
            bucket.put_object(Key=f"photos/{file.relative_to(team.photos)}", Body=file.read_bytes())
    return f"s3://{BUCKET}/photos/{sheet.name}"


@pytest.fixture(scope="module")
def survived(team, source):
    """The whole pipeline, with a worker switched off during extraction: its result, and the commits since then."""
    recipe = team.site.shared / "recipe.yaml"
    # Denoising makes extraction last long enough to be interrupted.
    weights = team.site.own / "resnet18.safetensors"
    recipe.write_text(f"model: svm\nbackbones: [resnet18={weights}]\nimage_size: 192\ndenoise: true\nfolds: 3\n")
    job = team.start_job("run", source, "--name", "clinic", "--target", "finding", "--recipe", recipe, "--json")
    first = wait_for(lambda: job.poll() is not None or team.nodes_that_finished_work(), "a first shard", 300)
    assert job.poll() is None, output(job)
    next(worker for worker in team.workers if worker.address in first).power_off()
    before = _feature_commits(team)
    [result] = (json.loads(line) for line in output(finish(job)).splitlines() if line.startswith('{"'))
    return result, _feature_commits(team) - before


def _feature_commits(team):
    with team.desk.network():
        return len(list(_bucket(team.desk.variables).objects.filter(Prefix="workspace/commits/feature_set=")))


def _bucket(variables):
    keys = (variables["AWS_ACCESS_KEY_ID"], variables["AWS_SECRET_ACCESS_KEY"])
    session = boto3.Session(*keys, region_name=variables["AWS_REGION"])
    return session.resource("s3", endpoint_url=variables["AWS_ENDPOINT_URL"], config=Config(proxies={})).Bucket(BUCKET)


def _start_s3(here, desk):
    with desk.network():
        return here.cleanup.enter_context(s3_server(desk.address))


def _start_postgresql(desk):
    if not (initdb := next(Path("/usr/lib/postgresql").glob("*/bin/initdb"), None) or shutil.which("initdb")):
        pytest.skip("PostgreSQL is not installed")
    data, password = desk.shared / "postgresql", desk.shared / "password"
    data.mkdir()
    shutil.chown(data, "nobody")
    password.write_text("p@ss word")
    not_root = ["setpriv", "--reuid=nobody"]
    desk.run(*not_root, initdb, data, "--username=mlflow", f"--pwfile={password}", "--auth=scram-sha-256", "--no-sync")
    postgres = Path(initdb).with_name("postgres")
    desk.wait_for_port(desk.start(*not_root, postgres, "-D", data, "-k", data, "-F"), 5432)
    desk.variables["PGPASSWORD"] = password.read_text()
    return "postgresql://mlflow@127.0.0.1/postgres"


def _start_ray(desk, head, workers, s3, database):
    for machine in (desk, head, *workers):
        machine.variables |= s3 | {
            "MLFLOW_TRACKING_URI": "http://desk:5000",
            "RAY_AUTH_TOKEN": desk.variables.get("RAY_AUTH_TOKEN", secrets.token_hex()),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",
        }
    (head.home / "ray_bootstrap_config.yaml").write_text("{}")  # as docs/cluster.md says: no metadata is asked for
    options = ["--database", database, "--artifacts", f"s3://{BUCKET}/mlflow", "--workers", 1]
    mlflow = desk.start("colpo", "server", "--host", "0.0.0.0", *options)
    start = ["ray", "start", "--block", "--object-store-memory=300000000", "--num-gpus=0"]
    as_head = ["--head", "--num-cpus=0", f"--dashboard-host={head.address}", f"--temp-dir={head.variables['HOME']}/ray"]
    ray = head.start(*start, f"--node-ip-address={head.address}", *as_head)
    head.wait_for_port(ray, 8265, head.address)
    for worker in workers:
        worker.start(*start, f"--node-ip-address={worker.address}", f"--address={head.address}:6379", "--num-cpus=1")
    desk.wait_for_port(mlflow, 5000)
