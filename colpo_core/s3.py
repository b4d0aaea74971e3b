"""S3 clients. boto3 writes and pyarrow reads, so pyarrow is given the server, identity and certificates of boto3."""

from __future__ import annotations

import io
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import IO, Any

from pyarrow import fs

ATTEMPTS = 7  # at a request that fails in passing, with growing pauses: about half a minute in all
MOST_AT_ONCE = 64 * 2**20  # bytes of one request. S3 refuses more than 5 GB.
_FROM_THE_MACHINE = ("iam-role", "container-role")  # pyarrow finds and renews these itself
_ONE_AT_A_TIME = threading.Lock()  # boto3's sessions are not for threads, though its clients are
Settings = frozenset[tuple[str, str]]


def filesystem(bucket: str) -> fs.FileSystem:
    """Ask anew for each use: a filesystem keeps its credentials, and those of an assumed role expire."""
    settings = _settings()
    with _worded(f"Cannot reach s3://{bucket}"):
        found = _credentials(settings)
        keys = found.get_frozen_credentials()[:3] if found and found.method not in _FROM_THE_MACHINE else None
        return _filesystem(settings, _region(settings, bucket), keys, anonymous=not found)


def read(path: str) -> bytes:
    """All of BUCKET/KEY. pyarrow retries what is passing, unless the error's text is longer than the file."""

    def attempt() -> bytes:
        with filesystem(path.partition("/")[0]).open_input_file(path) as file:
            return file.read()

    for number in range(1, ATTEMPTS):
        try:
            return attempt()
        except OSError as error:
            if "Failed to flush response stream" not in str(error):
                raise
            time.sleep(0.1 * 2**number)
    return attempt()


def put(path: str, data: bytes | memoryview) -> None:
    """Replace BUCKET/KEY whole. pyarrow would finish an interrupted upload as a short file."""
    if memoryview(data).nbytes > MOST_AT_ONCE:
        upload(path, io.BytesIO(data))
        return
    with _writing(path) as (client, bucket, key):
        client.put_object(Bucket=bucket, Key=key, Body=bytes(data))


def upload(path: str, file: IO[bytes]) -> None:
    """As `put`, in parts if the file is large."""
    with _writing(path) as (client, bucket, key):
        client.upload_fileobj(file, bucket, key)


def create(path: str, data: bytes) -> bool:
    """Write BUCKET/KEY unless it exists. A 409 only says that another write is under way, which may yet fail."""
    with _writing(path) as (client, bucket, key):
        conflicts = 0
        while True:
            try:
                client.put_object(Bucket=bucket, Key=key, Body=data, IfNoneMatch="*")
            except client.exceptions.ClientError as error:
                status, conflicts = error.response["ResponseMetadata"]["HTTPStatusCode"], conflicts + 1
                if status == 412:
                    return False
                if status != 409 or conflicts == ATTEMPTS:
                    raise
                time.sleep(0.1 * 2**conflicts)
            else:
                return True


@contextmanager
def _writing(path: str) -> Iterator[tuple[Any, str, str]]:
    bucket, _, key = path.partition("/")
    with _worded(f"Cannot write s3://{path}"):
        yield _client(_settings(), _region(_settings(), bucket)), bucket, key


@contextmanager
def _worded(failure: str) -> Iterator[None]:
    from botocore.exceptions import BotoCoreError, ClientError

    try:
        yield
    except (BotoCoreError, ClientError) as error:
        raise OSError(f"{failure}: {error}. Check the bucket's name and your AWS settings") from None


def _settings() -> Settings:
    """Clients are kept for as long as these stay the same."""
    return frozenset((name, os.environ[name]) for name in os.environ if name.startswith(("AWS_", "REQUESTS_CA_")))


def _attempts(settings: Settings) -> int:
    return _session(settings).get_config_variable("max_attempts") or ATTEMPTS


@cache
def _session(settings: Settings) -> Any:
    import boto3
    import botocore.session

    session = botocore.session.get_session()
    if region := dict(settings).get("AWS_REGION"):  # boto3 alone of the AWS libraries would not read it
        session.set_config_variable("region", region)
    boto3.Session(botocore_session=session)  # which gives its clients `upload_fileobj`
    return session


@cache
def _credentials(settings: Settings) -> Any:
    with _ONE_AT_A_TIME:
        return _session(settings).get_credentials()


@cache
def _client(settings: Settings, region: str | None) -> Any:
    from botocore.config import Config

    retries = Config(retries={"mode": "standard", "total_max_attempts": _attempts(settings)})
    with _ONE_AT_A_TIME:
        return _session(settings).create_client("s3", region, config=retries)


def _own_server(settings: Settings) -> str | None:
    """The address of a server that is not AWS, from the variables or the profile."""
    address = _client(settings, None).meta.endpoint_url
    return None if address.endswith(".amazonaws.com") else address


@cache
def _region(settings: Settings, bucket: str) -> str:
    """On AWS the bucket's own, whatever AWS_REGION says. S3 names it even when it refuses the request."""
    from botocore.exceptions import NoCredentialsError

    client = _client(settings, None)
    if _own_server(settings):
        return client.meta.region_name
    try:
        answer = client.head_bucket(Bucket=bucket)
    except client.exceptions.ClientError as error:
        answer = error.response
    except NoCredentialsError:  # a public bucket needs none
        return fs.resolve_s3_region(bucket)
    return answer["ResponseMetadata"]["HTTPHeaders"].get("x-amz-bucket-region") or client.meta.region_name


@lru_cache(maxsize=16)
def _filesystem(settings: Settings, region: str, keys: tuple[str, ...] | None, anonymous: bool) -> fs.FileSystem:
    return fs.S3FileSystem(
        **dict(zip(("access_key", "secret_key", "session_token"), keys or (), strict=False)),
        anonymous=anonymous,
        region=region,
        endpoint_override=_own_server(settings),
        tls_ca_file_path=_session(settings).get_config_variable("ca_bundle") or os.environ.get("REQUESTS_CA_BUNDLE"),
        retry_strategy=fs.AwsStandardS3RetryStrategy(_attempts(settings)),
    )
