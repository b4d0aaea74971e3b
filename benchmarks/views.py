"""Fit and measure the probes that recognise green-filter and iodine photos.

python benchmarks/views.py ANNOCERV_FOLDER IARC_VECTORS.parquet [--workspace PATH] [--write]

A probe is a ridge regression on the IARC bank's vectors (see accuracy.py) and on AnnoCerv's acetic photos. It is scored
on held-out IARC patients, and on AnnoCerv when fitted without it. `--write` replaces colpo_core/heads/view_probes.yaml.
"""

import argparse
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import yaml
from sklearn.linear_model import Ridge
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import colpo_core
from colpo_core.heads.view_probes import FILE
from colpo_core.models.views import RECOGNISED, recognise_views
from colpo_core.networks.fetch import fetch_weights
from colpo_core.store.features import feature_ledger, keys_of, read_matrix
from colpo_core.store.workspace import open_workspace

# Best first: a model takes the first whose network it has.
NETWORKS = {
    "vit_small_patch14_dinov2.lvd142m": ("dinov2_small", "default:region=whole"),
    "resnet50.a1_in1k": ("cbf_resnet50_a1", "default:region=whole"),
    "resnet50.tv_in1k": ("cbf_resnet50_tv", "cbf-resnet50"),
}
PENALTY = 0.3  # times the number of features
MARGIN = np.array([0.1, 0, 0])  # losing an acetic photo is worse than missing an odd one


def annocerv_vectors(workspace, network, recipe):
    [feature_set] = colpo_core.extract("annocerv", recipe=recipe, backbones=[network], workspace=workspace).feature_sets
    ids = colpo_core.sql(
        "SELECT DISTINCT image_id FROM images WHERE dataset = 'annocerv' ORDER BY 1", workspace=workspace
    )
    return read_matrix(feature_ledger(workspace, feature_set), keys_of(ids["image_id"]), "tokens")


def measured(table, network, column, acetic):
    iarc = np.stack(table[column]).astype(np.float32)
    iarc = iarc.reshape(len(table), 4, 3, -1)[:, :, 0].reshape(len(table), -1) if column == "dinov2_small" else iarc
    views = pd.Index(RECOGNISED).get_indexer(table.view) + 1
    probe = make_pipeline(StandardScaler(), Ridge(alpha=PENALTY * iarc.shape[1]))
    held_out = cross_val_predict(probe, iarc, np.eye(3)[views], groups=table.patient, cv=GroupKFold(5))
    found = (held_out + MARGIN).argmax(1)
    elsewhere = (probe.fit(iarc, np.eye(3)[views]).predict(acetic) + MARGIN).argmax(1)
    cells = [(found[views == n] == n) for n in (1, 2)] + [found[views == 0] > 0, elsewhere > 0]
    print(f"| {network} | " + " | ".join(f"{one.sum()} of {len(one)}" for one in cells) + " |", flush=True)

    scaler, ridge = probe.fit(np.r_[iarc, acetic], np.eye(3)[np.r_[views, np.zeros(len(acetic), int)]])
    weight = ridge.coef_ / scaler.scale_
    coefficients = (weight[1:] - weight[0]).astype("<f4")
    offsets = ridge.intercept_ - weight @ scaler.mean_ + MARGIN
    about = {"network": network, "sha256": fetch_weights(network).sha256}
    return about | {"offsets": (offsets[1:] - offsets[0]).tolist(), "coefficients": coefficients.tobytes()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("annocerv")
    parser.add_argument("iarc")
    parser.add_argument("--workspace")
    parser.add_argument("--write", action="store_true")
    given, probes = parser.parse_args(), []
    with TemporaryDirectory() as scratch, colpo_core.session():
        workspace, table = open_workspace(given.workspace or scratch), pd.read_parquet(given.iarc)
        colpo_core.ingest(given.annocerv, name="annocerv", workspace=workspace)
        print("| Network | Green found | Iodine found | Others taken for them | AnnoCerv's taken for them |")
        for network, (column, recipe) in NETWORKS.items():
            vectors, looks = annocerv_vectors(workspace, network, recipe)
            probes.append(measured(table, network, column, vectors))
        mistaken = sum(view is not None for view in recognise_views({}, None, looks.colour))
        print(f"By colour alone, {mistaken} of AnnoCerv's {len(vectors)} acetic photos are taken for another view.")
    if given.write:
        FILE.write_text("# Written by benchmarks/views.py.\n" + yaml.safe_dump(probes, sort_keys=False))
