import io
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
from click.testing import CliRunner

from colpo_core.cli.ingest import download as download_command
from colpo_core.datasets import download as fetching
from colpo_core.errors import UserError
from colpo_core.ingestion.download import download

FILES = {"Repo-main/dataset/Case 1/C1Aceto (1).jpg": "photo", "Repo-main/dataset/swede_scores.csv": "4"}


def archive(files):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as zipped:
        for name, content in files.items():
            zipped.writestr(name, content)
    return data.getvalue()


@pytest.fixture
def serve(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    folder = tmp_path_factory.mktemp("served")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()

        def publish(data):
            if data:
                (folder / "data.zip").write_bytes(data)
            return f"http://127.0.0.1:{server.server_port}/data.zip"

        yield publish
        server.shutdown()


def test_download_unpacks_and_prints_the_credit(serve, tmp_path):
    url, folder = serve(archive(FILES)), tmp_path / "annocerv"
    result = CliRunner().invoke(download_command, ["annocerv", "--url", url, "--to", str(folder)])
    assert "CC BY 4.0" in result.stdout
    assert (folder / "dataset/Case 1/C1Aceto (1).jpg").read_text() == "photo"
    assert list(tmp_path.iterdir()) == [folder]
    with pytest.raises(UserError, match="not empty"):
        download("annocerv", to=folder, url=url)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (None, "404"),
        (archive(FILES)[:-30], "not a zip"),
        (archive({"../../outside": ""}), "outside the folder"),
        (archive({"large": "0" * 20_000}), "over the limit"),
    ],
    ids=["absent", "truncated", "escaping", "too large"],
)
def test_a_failed_download_leaves_nothing(serve, tmp_path, monkeypatch, data, message):
    monkeypatch.setattr(fetching, "MAX_BYTES", 10_000)
    with pytest.raises(UserError, match=message):
        download("annocerv", to=tmp_path / "annocerv", url=serve(data))
    assert not list(tmp_path.iterdir())
