"""Start-up: one image from a cold start and from a warm server, and training on stored features.

python benchmarks/latency.py      # the training and its model's first answer; `run.py latency` times all of it
"""

import base64
import os
import socket
import statistics
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import requests
from PIL import Image
from timing import RESNET, colpo, ingested, photos, row, script, timed

REPEATS = 30
IMPORTS = "import torch, timm, sklearn.linear_model, mlflow, matplotlib.pyplot"
FIRST_ANSWER = """
import os, sys
sys.modules["torch"] = None
import mlflow.pyfunc, pandas
model = mlflow.pyfunc.load_model(sys.argv[1])
assert model.predict(pandas.DataFrame({"image": [open(sys.argv[2], "rb").read()]})).label[0]
os._exit(0)
"""


def stored_training(scratch):
    """`colpo train` with nothing to extract, against importing the libraries that any such script needs."""
    workspace = ingested(scratch, photos(scratch, 300))
    colpo("extract", "bench", *workspace)
    pairs = []
    for _ in range(3):
        run, trained = colpo("train", "bench", "--target", "grade", *workspace)
        pairs.append((timed(sys.executable, "-c", IMPORTS).seconds, run.seconds))
    bare, ours = map(min, zip(*pairs, strict=True))
    note = f"best of 3: {ours / bare:.2f} times the imports; the workspace's first run took {pairs[0][1]:.3g} s"
    row("Train on 300 stored photos, against the imports alone", bare, ours, note)
    first_answer(workspace[1], trained, scratch)


def first_answer(workspace, trained, scratch):
    """A registered default model, from the start of its process, where torch cannot be imported."""
    [folder] = workspace.glob(f"artifacts/*/{trained['run_id']}/artifacts/model")
    photo = photos(scratch, 300).parent / "0.jpg"
    loaded = min(timed(sys.executable, "-c", FIRST_ANSWER, folder, photo).seconds for _ in range(3))
    served = min(_served(trained, photo)[0] for _ in range(2))
    print(f"| The first answer | | {loaded:.3g} s | | {served:.3g} s through `mlflow models serve` |", flush=True)


def latency(scratch):
    import usual

    stored_training(scratch)
    sheet = photos(scratch, 36)
    workspace, photo = ingested(scratch, sheet), sheet.parent / "0.jpg"
    _, trained = colpo(
        "train", "bench", "--target", "grade", "--recipe", "cbf-resnet50", "--set", "variations=1", *workspace
    )
    bare = min(script("usual.py", photo, scratch / "one.npy").seconds for _ in range(3))
    ours = min(colpo("predict", trained["model"], photo, *workspace)[0].seconds for _ in range(3))
    row("Predict one image from a cold start", bare, ours, "best of 3")

    model = usual.load(RESNET)
    eager = _median(lambda: usual.describe(model, usual.TRANSFORM(Image.open(photo).convert("RGB"))[None]))
    row(
        "A served cbf-resnet50 over HTTP, warm, against eager fp32 in process",
        eager,
        _served(trained, photo)[1],
        f"median of {REPEATS}",
    )
    row("The same model in process, without HTTP", eager, _loaded(trained, photo), f"median of {REPEATS}")


def _median(call):
    seconds = []
    for _ in range(REPEATS + 5):
        started = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - started)
    return statistics.median(seconds[5:])


def _loaded(trained, photo):
    import mlflow  # after colpo_core, which switches its telemetry off
    import pandas as pd

    mlflow.set_tracking_uri(trained["tracking_uri"])
    model = mlflow.pyfunc.load_model(trained["model"])
    return _median(lambda: model.predict(pd.DataFrame({"image": [photo.read_bytes()]})))


def _served(trained, photo):
    """The seconds until the first answer, and for one once warm."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [
        sys.executable,
        "-m",
        "mlflow",
        "models",
        "serve",
        "-m",
        trained["model"],
        "--env-manager",
        "local",
        "-p",
        str(port),
    ]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"MLFLOW_TRACKING_URI": trained["tracking_uri"], "PATH": path}
    started = time.perf_counter()
    server = psutil.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    body, session = (
        {"dataframe_records": [{"image": base64.b64encode(photo.read_bytes()).decode()}]},
        requests.Session(),
    )

    def ask():
        assert session.post(f"http://127.0.0.1:{port}/invocations", json=body).json()["predictions"][0]["label"]

    try:
        for _ in range(1200):
            with suppress(requests.ConnectionError):
                ask()
                break
            time.sleep(0.05)
        return time.perf_counter() - started, _median(ask)
    finally:
        for process in (*server.children(recursive=True), server):
            process.kill()


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        stored_training(Path(folder))
