"""What the server refuses. Every request goes to the server that the test started."""

import io
import socket
from http.client import HTTPConnection
from urllib.parse import urlsplit

import psutil
import pytest
from PIL import Image

import colpo_core
from colpo_core.review.guards import MOST_VISIT_BYTES, STATIC
from tests.review.conftest import Client
from tests.review.driving import verdicts
from tests.review.study import LARGE, acetic_photos
from tests.review.test_reviewing import cases_of


@pytest.fixture
def link(serve, study):
    return serve(study)


def test_only_the_printed_link_opens_it_and_only_on_loopback(link, serve, study):
    client, port = Client(link), urlsplit(link).port
    assert "token" not in client.get(f"/runs/scores?{urlsplit(link).query}").url
    addresses = [
        "/",
        "/runs/scores",
        f"/datasets/clinic/photos/{acetic_photos(study)[0]['image_id']}",
        f"{STATIC}/page.js",
    ]
    assert {client.get(address).status_code for address in addresses} == {200}
    client.cookies.clear()
    others = ["/?token=", "/?token=é", f"/?{urlsplit(serve(study)).query}"]
    assert {client.get(address).status_code for address in addresses + others} == {403}
    listening = [one.laddr for one in psutil.Process().net_connections() if one.status == "LISTEN"]
    assert [address.ip for address in listening if address.port == port] == ["127.0.0.1"]


def test_other_host_names_are_refused_even_with_the_token(link):
    client, address = Client(link), f"/?{urlsplit(link).query}"
    for host, status in [("localhost:9000", 303), ("clinic.example", 400), ("127.0.0.1.clinic.example:80", 400)]:
        assert client.get(address, headers={"host": host}, allow_redirects=False).status_code == status


def test_another_site_cannot_write(link, study):
    client = Client(link)
    address = f"{cases_of(client)[0]}/verdicts"
    for origin in ("http://clinic.example", "http://127.0.0.1:1", "null", None):
        assert client.post(address, json={"verdict": "right"}, headers={"origin": origin}).status_code == 403
    assert verdicts(study) == []
    answer = client.post(address, json={"verdict": "right"})
    assert (answer.status_code, len(verdicts(study))) == (200, 1)
    assert "frame-ancestors 'none'" in answer.headers["content-security-policy"]


@pytest.mark.parametrize(
    ("address", "header", "status"),
    [
        ("/visit", {"content-length": str(2 * MOST_VISIT_BYTES)}, 413),
        ("/runs/scores/cases/1/verdicts", {"content-length": str(10**6)}, 413),
        ("/visit", {"transfer-encoding": "chunked"}, 411),
    ],
)
def test_too_large_a_request_is_refused_before_it_is_read(link, address, header, status):
    client, connection = Client(link), HTTPConnection(urlsplit(link).netloc, timeout=30)
    cookies = "; ".join(map("=".join, client.cookies.items()))
    connection.request("POST", address, headers={"origin": client.origin, "cookie": cookies, **header})
    assert connection.getresponse().status == status
    connection.close()


def test_photos_are_served_by_their_catalogued_id_upright_and_without_exif(link, study):
    client, photo = Client(link), acetic_photos(study)[0]
    for size, shape in [("full", LARGE), ("screen", (1400, 1050)), ("small", (360, 270))]:
        answer = client.get(f"/datasets/clinic/photos/{photo['image_id']}?size={size}")
        with Image.open(io.BytesIO(answer.content)) as image:
            assert (image.size, dict(image.getexif())) == (shape, {})
        assert b"HER NAME" not in answer.content and answer.headers["cache-control"] == "no-store"
    for address in [f"clinic/photos/{photo['path']}", "clinic/photos/mask.png", f"other/photos/{photo['image_id']}"]:
        assert client.get(f"/datasets/{address}").status_code in (400, 404)

    colpo_core.delete("clinic", patient=photo["patient"], yes=True, workspace=study)
    assert client.get(f"/datasets/clinic/photos/{photo['image_id']}?size=small").status_code == 404


def test_a_port_that_is_taken_is_told_or_avoided(colpo, study, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert "Name another --port" in colpo("review", "--port", port, "--workspace", study.root, fails=True)
        monkeypatch.setattr("colpo_core.review.server.USUAL_PORT", port)
        with colpo_core.start_review(workspace=study, browser=False) as server:
            assert urlsplit(server.url).port != port and Client(server.url).get("/").ok
