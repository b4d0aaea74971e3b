"""What a run leaves in MLflow."""

from pathlib import Path

import pytest

import colpo_core
from colpo_core.registry.tracking import Tracking
from colpo_core.registry.versions import find_version, locate
from colpo_core.report.card import CARD_FILE
from colpo_core.store.workspace import open_workspace


def test_a_version_carries_its_card(trained):
    workspace, result = trained
    tracking = Tracking(open_workspace(workspace))
    with locate(tracking, result.model) as found:
        card = (found.folder / CARD_FILE).read_text("utf-8")
    assert find_version(tracking, result.model).description == card
    assert str(result.metrics["auroc"]) in card
    assert ".safetensors" not in card and ".jpg" not in card


def test_a_run_shows_a_gallery(trained):
    page = Path(trained[1].report).read_text("utf-8")
    assert page.count("<figure data-image-id=") >= 2 and "data:image/jpeg" in page


def test_an_anonymous_report_sends_nothing_private(copied, small_recipe, tmp_path_factory):
    result = colpo_core.train("clinic", target="finding", recipe=small_recipe, anonymous=True, workspace=copied)
    client = Tracking(open_workspace(copied)).client
    sent = Path(client.download_artifacts(result.run_id, "", str(tmp_path_factory.mktemp("sent"))))
    assert (sent / "report.html").read_bytes() == Path(result.report).read_bytes()
    assert "resnet18=FILE" in (sent / "recipe.yaml").read_text()
    texts = [file.read_bytes() for file in sent.rglob("*.*") if file.is_file() and file.suffix != ".safetensors"]
    assert not [word for word in (b"P0001", b"data:image/jpeg", b"/weights") if any(word in text for text in texts)]


@pytest.mark.slow
def test_an_anonymous_run_sends_mlflow_no_photo_path_or_identifier(sheet, seeded, tmp_path):
    weights = seeded("resnet18")
    recipe = f"default:backbones={weights}:image_size=96:folds=3"
    result = colpo_core.run(sheet, target="finding", recipe=recipe, anonymous=True, workspace=tmp_path / "workspace")
    tracking = Tracking(open_workspace(tmp_path / "workspace"))
    (tmp_path / "sent").mkdir()
    files = Path(tracking.client.download_artifacts(result.run_id, "", str(tmp_path / "sent"))).rglob("*")
    sent = [file.read_bytes() for file in files if file.is_file() and file.suffix != ".safetensors"]
    sent.append(repr([tracking.client.get_run(result.run_id), find_version(tracking, result.model)]).encode())
    private = [Path(weights.partition("=")[2]).parent.name, str(Path(sheet).parent), "P0001", "data:image/jpeg", "JFIF"]
    assert len(sent) > 10 and not [word for word in private if any(word.encode() in one for one in sent)]
