"""Reviewing a workspace whose tables and photos are on a real S3-compatible server."""

import os
from unittest.mock import patch

import pytest
from playwright.sync_api import expect

import colpo_core
from colpo_core.files import Location
from colpo_core.store.workspace import open_workspace
from tests.review.driving import expect_case, expect_loaded, open_case, press, verdicts
from tests.review.study import add_features, add_scores, write_photos
from tests.s3 import s3_server


@pytest.fixture(autouse=True)
def server():
    with s3_server() as variables, patch.dict(os.environ, variables):
        yield


@pytest.mark.slow
def test_cases_photos_and_verdicts_on_s3(browse, serve, tmp_path):
    workspace, photos = open_workspace("s3://colpo/study"), Location.of("s3://colpo/photos")
    for file in (local := Location.of(write_photos(tmp_path).parent)).files():
        (photos / file.path).write((local / file.path).read())
    colpo_core.ingest(str(photos / "labels.csv"), name="clinic", workspace=workspace)
    add_scores(workspace)
    add_features(workspace)

    page = browse(serve(workspace))
    expect(page.get_by_role("link", name="finding in clinic")).to_be_visible()
    open_case(page, "P1")
    page.keyboard.press("o")
    expect_loaded(page.locator("#photo"))
    expect_loaded(page.locator("#outline"))
    expect(page.locator("#similar .case")).to_have_count(6)
    press(page, "r")
    expect_case(page, "P2")
    press(page, "z")
    assert verdicts(workspace) == [("P1", "right", None), ("P1", "undo", None)]
    page.goto("/datasets/clinic/problems")
    expect(page.locator(".tiles b")).to_have_text(["1", "2", "1"])
