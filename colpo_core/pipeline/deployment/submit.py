"""Running a command as a job on a Ray cluster, from an installed package."""

from __future__ import annotations

import asyncio
import json
import os
import shlex
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from colpo_core.environment import environment
from colpo_core.errors import UserError
from colpo_core.pipeline.compute.cluster import check_listening, copy_code
from colpo_core.progress import say

if TYPE_CHECKING:
    from ray.job_submission import JobSubmissionClient

DASHBOARD = "http://127.0.0.1:8265"
# Credentials stay here: whoever may see the cluster's jobs could read them.
FORWARDED = ("MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI", "MLFLOW_EXPERIMENT_NAME")


@dataclass(frozen=True)
class Submitted:
    job_id: str
    status: str  # SUCCEEDED, FAILED or STOPPED
    exit_status: int
    result: Any  # what the command printed, if it was given --json


def submit(
    command: Sequence[str],
    *,
    address: str | None = None,
    files: Mapping[str, str] | None = None,
    python: str = "python",
) -> Submitted:
    """Run `colpo COMMAND...` on a cluster, showing its log until it ends. An interruption stops the job.

    This package's code is uploaded, with the texts in `files` by name. Paths are the cluster's.
    """
    client = job_client(address)
    with TemporaryDirectory() as folder:
        copy_code(Path(folder))
        for name, text in (files or {}).items():
            Path(folder, name).write_text(text, encoding="utf-8")
        variables = {name: os.environ[name] for name in FORWARDED if os.environ.get(name)}
        job_id = client.submit_job(
            entrypoint=shlex.join([python, "-m", "colpo_core.cli.job", *command]),
            runtime_env={"working_dir": folder, "env_vars": variables},
        )
    say(f"Submitted job {job_id}. Ctrl-C stops it.")
    from aiohttp import ClientError

    try:
        asyncio.run(_show_log(client, job_id))
        while not (info := client.get_job_info(job_id)).status.is_terminal():
            time.sleep(0.5)
    except KeyboardInterrupt:
        client.stop_job(job_id)
        raise
    except (OSError, RuntimeError, ClientError) as error:
        raise UserError(
            f"The connection to the cluster broke: {error}\nThe job goes on: `ray job logs --follow {job_id}` shows it."
        ) from None
    if info.driver_exit_code is None:
        say(info.message or "")
    code = 0 if info.status == "SUCCEEDED" else info.driver_exit_code or 1
    result = _last_json(client.get_job_logs(job_id)) if code == 0 and "--json" in command else None
    return Submitted(job_id, info.status.value, code if code >= 0 else 128 - code, result)


def job_client(address: str | None = None) -> JobSubmissionClient:
    from ray.exceptions import AuthenticationError
    from ray.job_submission import JobSubmissionClient

    from colpo_core.pipeline.compute.ray_internals import quieten_uploads

    address = address or os.environ.get("RAY_API_SERVER_ADDRESS") or os.environ.get("RAY_ADDRESS") or DASHBOARD
    quieten_uploads()
    try:
        if "://" not in address:
            check_listening(address)
        with environment({"RAY_API_SERVER_ADDRESS": address}):  # Ray lets its variables overrule an argument
            client = JobSubmissionClient(address)
    except AuthenticationError as error:
        raise UserError(f"{error}\nCopy the cluster's token to ~/.ray/auth_token, or set RAY_AUTH_TOKEN.") from None
    except (OSError, RuntimeError, ValueError) as error:
        raise UserError(
            f"No Ray cluster takes jobs at {address}: {error}\nGive its dashboard's address with --address or "
            "RAY_ADDRESS. For a launched cluster, `ray dashboard cluster.yaml` brings it to this machine."
        ) from None
    return client


async def _show_log(client: JobSubmissionClient, job_id: str) -> None:
    async for text in client.tail_job_logs(job_id):
        print(text, end="", file=sys.stderr, flush=True)


def _last_json(log: str) -> Any:
    """Ray keeps stdout and stderr in one log."""
    for line in reversed(log.splitlines()):
        with suppress(ValueError):
            return json.loads(line)
    return None
