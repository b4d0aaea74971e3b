"""The study report: what it finds on the IARC vectors, and how long it takes on many patients.

python benchmarks/report.py iarc VECTORS.parquet [--scratch FOLDER]
python benchmarks/report.py large [--patients N] [--scratch FOLDER]
"""

import argparse
import hashlib
import json
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from colpo_core.imaging.synthetic import write_synthetic
from colpo_core.store.catalog import DATASET_TABLES, Dataset, Description, revise_dataset
from colpo_core.store.tables import IMAGES, LABELS
from colpo_core.store.workspace import open_workspace


def colpo(scratch, *arguments):
    command = [sys.executable, "-m", "colpo_core", *map(str, arguments), "--workspace", str(scratch / "workspace")]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def iarc(vectors, scratch):
    """The vectors come without images, so generated photos stand in for them, and `colpo score` takes the answers."""
    photos = pd.read_parquet(vectors).query("view == 'acetic'").groupby("patient")
    features = np.stack(photos.dinov2_small.apply(lambda own: np.mean(np.stack(own), 0, np.float32)))
    patients = photos[["cin2plus", "tz_type", "hpv"]].first().reset_index()
    ridge = make_pipeline(StandardScaler(), Ridge(alpha=features.shape[1]))
    answers = patients[["patient"]].assign(probability=np.nan, fold=0)
    for fold, (training, testing) in enumerate(
        StratifiedKFold(5, shuffle=True, random_state=0).split(features, patients.cin2plus)
    ):
        inputs, labels = features[training], patients.cin2plus.iloc[training]
        inner = cross_val_predict(ridge, inputs, labels, cv=StratifiedKFold(5))
        calibration = LogisticRegression(C=100).fit(inner[:, None], labels)
        scores = ridge.fit(inputs, labels).predict(features[testing])
        answers.loc[testing, "probability"], answers.loc[testing, "fold"] = (
            calibration.predict_proba(scores[:, None])[:, 1],
            fold,
        )
    answers.to_csv(scratch / "answers.csv", index=False)

    sheet = write_synthetic(scratch / "photos", len(patients), images_each=1, size=(128, 96))
    patients.assign(
        path=pd.read_csv(sheet).path,
        cin2plus=patients.cin2plus.map({0: "no", 1: "yes"}),
        hpv=patients.hpv.map({False: "Negative", True: "Positive"}),
    ).to_csv(sheet, index=False)
    colpo(scratch, "ingest", sheet, "--name", "iarc")
    run = json.loads(colpo(scratch, "score", scratch / "answers.csv", "iarc", "--target", "cin2plus", "--json"))
    print(colpo(scratch, "report", run["run_id"], "--subgroup", "tz_type", "--reader", "hpv"))


def large(count, scratch):
    """Two photos of each patient, as rows of a catalog with no files behind them."""
    random = np.random.default_rng(0)
    ill = random.random(count) < 0.1
    patients = pd.DataFrame(
        {
            "patient": [f"P{n}" for n in range(count)],
            "site": random.choice(list("abcdef"), count),
            "cin2plus": np.where(ill, "yes", "no"),
            "age": random.integers(25, 66, count).astype(str),
            "hiv": random.choice(["yes", "no", None], count),
            "via": np.where(random.random(count) < 0.15 + 0.5 * ill, "positive", "negative"),
            "swede": (random.normal(3, 2, count) + 3 * ill).round().clip(0, 10).astype(int).astype(str),
            "risk": 2 * ill - 3,
        }
    )
    images = patients.loc[patients.index.repeat(2)].assign(path=[f"{n}.jpg" for n in range(2 * count)])
    images["image_id"] = [hashlib.sha256(path.encode()).hexdigest() for path in images.path]
    labels = images.melt(["path", "image_id"], ["cin2plus", "age", "hiv", "via", "swede"], "target").dropna()
    tables = {table.name: table.of([]) for table in DATASET_TABLES}
    tables[IMAGES.name] = IMAGES.of(images[["path", "image_id", "patient", "site"]].to_dict("records"))
    tables[LABELS.name] = pa.Table.from_pandas(labels, LABELS.stored, preserve_index=False)
    (workspace := open_workspace(scratch / "workspace")).create()
    revise_dataset(workspace, "large", lambda _: Dataset("large", Description(str(scratch), "sheet"), tables))
    answers = images[["path"]].assign(probability=expit(images.risk + random.normal(0, 1.5, 2 * count)))
    answers.assign(fold=images.index % 5).to_csv(scratch / "large.csv", index=False)

    def timed(*arguments):
        start = time.perf_counter()
        result = json.loads(colpo(scratch, *arguments, "--json"))
        print(f"colpo {arguments[0]} on {count:,} patients: {time.perf_counter() - start:.1f} s", flush=True)
        return result

    run = timed("score", scratch / "large.csv", "large", "--target", "cin2plus")
    options = "--subgroup age --subgroup hiv --subgroup site --reader via --reader swede --prevalence 0.02"
    timed("report", run["run_id"], *options.split())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["iarc", "large"])
    parser.add_argument("vectors", nargs="?", type=Path)
    parser.add_argument("--patients", type=int, default=100_000)
    parser.add_argument("--scratch", type=Path, help="keep the workspace and its reports here")
    given = parser.parse_args()
    with TemporaryDirectory() as temporary:
        (folder := given.scratch or Path(temporary)).mkdir(parents=True, exist_ok=True)
        if given.part == "iarc":
            iarc(given.vectors, folder)
        else:
            large(given.patients, folder)
