import os
import pickle
import shutil

import pytest

import colpo_core
from colpo_core.cohorts.photos import Photos
from colpo_core.store.catalog import descriptions
from colpo_core.store.workspace import open_workspace


@pytest.fixture
def on_a_worker(tmp_path, sheet):
    """Photos that the driver has seen."""
    folder, workspace = shutil.copytree(sheet.parent, tmp_path / "mount"), open_workspace(tmp_path / "workspace")
    colpo_core.ingest(folder / sheet.name, name="clinic", workspace=workspace)
    photos = Photos(workspace, "clinic", descriptions(workspace)["clinic"])
    photos.check_visible()
    return pickle.loads(pickle.dumps(photos))


def test_an_empty_mount_point_is_not_the_images(on_a_worker, tmp_path):
    on_a_worker.check_visible()
    shutil.rmtree(tmp_path / "mount")
    (tmp_path / "mount").mkdir()
    with pytest.raises(colpo_core.UserError, match="cannot see the images"):
        on_a_worker.check_visible()


def test_a_nodes_own_workspace_at_the_same_path_is_not_the_drivers(on_a_worker, tmp_path):
    os.utime(tmp_path / "workspace/workspace.json", (1e9, 1e9))
    with pytest.raises(colpo_core.UserError, match="cannot see the workspace"):
        on_a_worker.check_visible()
