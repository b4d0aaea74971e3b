import json
import os
import site
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def test_help_imports_nothing_heavy():
    code = "import sys; from colpo_core.cli.main import main; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not loaded & {"numpy", "pandas", "pyarrow", "torch", "ray", "mlflow", "duckdb", "pydantic"}


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_package_runs_the_demo_outside_the_checkout(tmp_path, source):
    """The new environment borrows this one's dependencies by path, which leaves out the editable colpo."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    [packages] = tmp_path.glob("env/lib/*/site-packages")
    if source == "wheel":
        subprocess.run([sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, ROOT], check=True)
    wanted = next(tmp_path.glob("*.whl")) if source == "wheel" else f"git+{ROOT.as_uri()}"
    subprocess.run(
        [sys.executable, "-m", "pip", "--python", tmp_path / "env/bin/python", "install", "--no-deps", wanted],
        check=True,
    )
    (packages / "borrowed.pth").write_text(site.getsitepackages()[0])

    options = {"cwd": tmp_path, "text": True, "env": os.environ | {"COLPO_WORKSPACE": str(tmp_path / "workspace")}}
    where = subprocess.check_output(
        ["env/bin/python", "-c", "import colpo_core; print(colpo_core.__file__)"], **options
    )
    assert where.startswith(str(packages))
    result = json.loads(subprocess.check_output(["env/bin/colpo", "demo", "--json"], **options))
    assert (result["synthetic"], result["images"]) == (True, 60)
    assert result["metrics"]["auroc"]["value"] > 0.9
    assert "<svg" in (page := Path(result["report"]).read_text()) or "image/svg" in page
