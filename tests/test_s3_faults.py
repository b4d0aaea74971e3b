"""What a real server cannot be made to do on demand, from a scripted one on loopback."""

import os
import shutil
import ssl
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from colpo_core import s3
from colpo_core.files import Location

FILE = Location("s3://bucket/file")
CODES = {409: "ConditionalRequestConflict", 412: "PreconditionFailed", 500: "InternalError", 503: "SlowDown"}
ROLE = b"""<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>ASSUMED</AccessKeyId>
<SecretAccessKey>s</SecretAccessKey><SessionToken>t</SessionToken><Expiration>2999-01-01T00:00:00Z</Expiration>
</Credentials></AssumeRoleResult></AssumeRoleResponse>"""


class Scripted(BaseHTTPRequestHandler):
    """Answers each method with the statuses in the server's `faults`, and then well. "cut" stops in mid-answer."""

    protocol_version = "HTTP/1.1"

    def answer(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        while self.headers["Transfer-Encoding"] and self.rfile.read(int(self.rfile.readline(), 16) + 2) != b"\r\n":
            pass
        self.server.seen.append((self.command, self.headers.get("Authorization", "")))
        status = (self.server.faults.get(self.command) or [200]).pop(0)
        body = {"PUT": b"", "POST": ROLE}.get(self.command, b"content")
        body = f"<Error><Code>{CODES[status]}</Code></Error>".encode() if status in CODES else body
        self.send_response(200 if status == "cut" else status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("x-amz-bucket-region", "eu-north-1")
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body[:3] if status == "cut" else body)

    do_GET = do_HEAD = do_PUT = do_POST = answer

    def log_message(self, *_):
        pass


@pytest.fixture
def scripted(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_REGION", "us-east-1")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "none"))
    (tmp_path / "config").write_text("[default]\naws_access_key_id = OWN\naws_secret_access_key = s\n")

    @contextmanager
    def serve(tls=None, **faults):
        with ThreadingHTTPServer(("127.0.0.1", 0), Scripted) as server:
            server.faults, server.seen = faults, []
            server.socket = tls.wrap_socket(server.socket, server_side=True) if tls else server.socket
            monkeypatch.setenv("AWS_ENDPOINT_URL", f"http{'s' * bool(tls)}://127.0.0.1:{server.server_port}")
            threading.Thread(target=server.serve_forever, args=[0.01]).start()
            try:
                yield server.seen
            finally:
                server.shutdown()

    return serve


@pytest.mark.parametrize(("statuses", "created"), [([409], True), ([409, 412], False), ([503], True)])
def test_a_conflict_is_tried_again_until_it_is_known_who_won(scripted, statuses, created):
    with scripted(PUT=list(statuses)) as seen:
        assert FILE.create(b"1") is created
    assert len(seen) == 2


def test_conflicts_without_end_are_an_error(scripted, monkeypatch):
    monkeypatch.setattr(s3, "ATTEMPTS", 2)
    with scripted(PUT=[409] * 9), pytest.raises(OSError, match="Conflict"):
        FILE.create(b"1")


def test_reading_outlasts_passing_errors(scripted):
    with scripted(HEAD=[503], GET=["cut", 500]):
        assert FILE.read() == b"content"


def test_reads_and_writes_use_the_same_assumed_role(scripted, tmp_path, monkeypatch):
    with (tmp_path / "config").open("a") as config:
        config.write("[profile study]\nrole_arn = arn:aws:iam::123456789012:role/study\nsource_profile = default\n")
    monkeypatch.setenv("AWS_PROFILE", "study")
    with scripted() as seen:
        FILE.write(FILE.read())
    assert {method for method, signed in seen if "Credential=ASSUMED/" in signed} == {"HEAD", "GET", "PUT"}


def test_on_aws_the_buckets_own_region_wins(scripted, monkeypatch):
    monkeypatch.setattr(s3, "_own_server", lambda _: None)
    with scripted():
        assert FILE.filesystem.region == "eu-north-1"  # which makes no request but to the scripted server


@pytest.mark.skipif(not shutil.which("openssl") or sys.platform != "linux", reason="needs openssl, on Linux")
def test_reads_and_writes_trust_the_same_certificates(scripted, tmp_path, monkeypatch):
    key, certificate = tmp_path / "key", tmp_path / "certificate"
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*make.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    monkeypatch.setenv("AWS_CA_BUNDLE", str(certificate))
    with scripted(tls) as seen:
        FILE.write(FILE.read())
    assert {method for method, _ in seen} == {"HEAD", "GET", "PUT"}
