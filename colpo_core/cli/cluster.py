"""Commands for a cluster and a team."""

from __future__ import annotations

import sys
from functools import partial
from typing import TYPE_CHECKING, Any, cast

import click

import colpo_core
from colpo_core.cli.common import command, printable, recipe_option, settings_option, table
from colpo_core.cli.job_arguments import portable

if TYPE_CHECKING:
    from colpo_core.maintenance.gather_weights import Gathered
    from colpo_core.pipeline.deployment.doctor import Check
    from colpo_core.pipeline.deployment.submit import Submitted


def _exit_afterwards(status: int) -> None:
    """Once the result has been printed."""
    if status:
        click.get_current_context().call_on_close(partial(sys.exit, status))


@command(lambda job: f"Job {job.job_id} {job.status.lower()}, with exit status {job.exit_status}.")
@click.option("--address", metavar="URL", help="The cluster's dashboard. Default: $RAY_ADDRESS, or port 8265 here.")
@click.option("--python", default="python", show_default=True, help="The interpreter that Ray runs under there.")
@click.argument("arguments", nargs=-1, required=True, metavar="-- COMMAND...")
def submit(arguments: tuple[str, ...], workspace: str | None, **options: Any) -> Submitted:
    """Run a command as a job on a Ray cluster.

    Only colpo's code and your recipe files are uploaded. Paths are made absolute, and must be the same on
    every node. The exit status is the job's.
    """
    context = click.get_current_context()
    line, recipes = portable(cast(click.Group, context.find_root().command), arguments, workspace)
    if context.params["as_json"] and "--json" not in line:
        line.insert(1, "--json")
    job = colpo_core.submit(line, files=recipes, **options)
    _exit_afterwards(job.exit_status)
    return job


def _show_gathered(gathered: list[Gathered]) -> str:
    if not gathered:
        return "These recipes need no weights."
    return f"{table(gathered)}\nCopy the folder to the other machine, and set COLPO_WEIGHTS to it there."


@command(_show_gathered)
@click.argument("recipes", nargs=-1, metavar="[RECIPE]...")
@click.option("--to", required=True, metavar="FOLDER")
@settings_option
def weights(recipes: tuple[str, ...], workspace: str | None, **options: Any) -> list[Gathered]:
    """Gather weights for a machine with no internet."""
    return colpo_core.gather_weights(recipes or ["default"], **options)


def _show_checks(checks: list[Check]) -> str:
    return "\n".join(
        f"{'ok' if one.ok else 'MEND':5}{one.check:10} {printable(' '.join(one.finding.splitlines()))}"
        for one in checks
    )


@command(_show_checks)
@recipe_option("default")
@settings_option
def doctor(**arguments: Any) -> list[Check]:
    """Check that a job can run, and say how to mend it.

    It checks devices, precision, weights, workspace, cluster and tracking server. The exit status is 2 if
    something needs mending.
    """
    checks = colpo_core.doctor(**arguments)
    _exit_afterwards(0 if all(one.ok for one in checks) else 2)
    return checks
