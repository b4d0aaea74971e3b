"""A served study, and headless Chromium to drive it."""

import shutil
from contextlib import ExitStack

import pytest
import requests
from playwright.sync_api import expect, sync_playwright

import colpo_core
from colpo_core.store.workspace import open_workspace
from tests.report.test_browser import FLAGS
from tests.review.study import add_features, add_scores, write_photos

QUIET = [flag for flag in FLAGS if flag.startswith("--disable")]
ONLY_LOOPBACK = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
expect.set_options(timeout=30_000)


@pytest.fixture(scope="session")
def original(tmp_path_factory):
    workspace = open_workspace(tmp_path_factory.mktemp("study"))
    colpo_core.ingest(write_photos(tmp_path_factory.mktemp("study-photos")), name="clinic", workspace=workspace)
    add_scores(workspace)
    add_features(workspace)
    return workspace


@pytest.fixture
def study(original, tmp_path):
    """A workspace with the dataset `clinic` of study.py, its features and the run `scores`."""
    return open_workspace(shutil.copytree(original.root.path, tmp_path / "study"))


@pytest.fixture
def serve():
    """Starts a server on a workspace, and returns its link."""
    with ExitStack() as servers:
        yield (
            lambda workspace, **options: (
                servers.enter_context(
                    colpo_core.start_review(workspace=workspace, port=0, browser=False, **options)
                ).url
            )
        )


class Client(requests.Session):
    """Asks one server as its own pages would."""

    def __init__(self, link, reviewer="Reader A"):
        super().__init__()
        self.trust_env, self.origin = False, link.partition("/?")[0]
        self.headers["origin"] = self.origin
        self.cookies["colpo_reviewer"] = reviewer
        self.get(link.removeprefix(self.origin)).raise_for_status()

    def request(self, method, url, **options):
        return super().request(method, self.origin + url, **{"timeout": 120} | options)


@pytest.fixture(scope="module")
def chromium():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on PATH")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program, args=[*QUIET, ONLY_LOOPBACK]) as browser,
    ):
        yield browser


@pytest.fixture
def browse(chromium):
    """Opens a link, and returns the page. No page may raise, break its policy, or ask another host for anything."""
    faults = []

    def watch(page):
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))

    def browse(link, reviewer="Reader A", **options):
        origin = link.partition("/?")[0]
        context = contexts.enter_context(chromium.new_context(base_url=origin, **options))
        context.on("page", watch)
        own = (origin, f"blob:{origin}", "data:")
        context.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
        page = context.new_page()
        page.goto(link)
        page.get_by_label("Your name").fill(reviewer)
        return page

    with ExitStack() as contexts:
        yield browse
    assert faults == []
