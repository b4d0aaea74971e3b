import json
import subprocess
import sys
from pathlib import Path

import pytest

import colpo_core
from colpo_core.registry.tracking import Tracking
from colpo_core.registry.versions import locate
from colpo_core.store.workspace import open_workspace

ALONE = """
import json, socket, sys
sys.modules.update(dict.fromkeys(["ray", "colpo_core", "duckdb", "torch", "timm", "torchvision", "sklearn", "scipy"]))
socket.socket.connect = socket.getaddrinfo = lambda *_, **__: sys.exit("it used the network")
import mlflow.pyfunc, pandas
images = pandas.DataFrame({"image": [open(path, "rb").read() for path in sys.argv[2:]]})
print(json.dumps(mlflow.pyfunc.load_model(sys.argv[1]).predict(images).to_dict("records")))
"""


@pytest.fixture(scope="module")
def folder(trained):
    with locate(Tracking(open_workspace(trained[0])), "clinic-finding") as found:
        return found.folder


def test_the_model_loads_without_colpo_or_torch_and_agrees_with_predict(folder, trained, sheet):
    assert "torch" not in (folder / "requirements.txt").read_text()
    images = [*sorted(sheet.parent.rglob("*.jpg"))[:3], Path(__file__)]
    done = subprocess.run([sys.executable, "-c", ALONE, folder, *images], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    served, expected = json.loads(done.stdout), colpo_core.predict("clinic-finding", images, workspace=trained[0])
    assert [answer["label"] is None for answer in served] == [False, False, False, True]
    for ours, theirs in zip(expected, served, strict=True):
        assert (ours.label, ours.reason) == (theirs["label"], theirs["reason"])
        assert (theirs["probabilities"] or {}) == pytest.approx(ours.probabilities or {}, abs=1e-6)


def test_the_model_holds_no_path_or_identifier(folder, trained, sheet, tmp_path_factory):
    rows = colpo_core.sql("SELECT path, patient FROM images", workspace=trained[0]).to_pylist()
    private = {str(tmp_path_factory.getbasetemp()), str(Path(colpo_core.__file__).parent), "/tmp/"}
    private |= {value for row in rows for value in row.values()}
    files = [file for file in folder.rglob("*") if file.is_file() and "__pycache__" not in file.parts]
    assert not [file for file in files if file.suffix in (".jpg", ".png", ".pkl")]
    for file in files:
        content = file.read_bytes()
        if file.suffix == ".safetensors":  # numbers may spell anything
            content = content[: 8 + int.from_bytes(content[:8], "little")]
        assert not [text for text in private if text.encode() in content], file
