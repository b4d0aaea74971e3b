"""The entry point of a Ray job."""

import os
import sys

import click

from colpo_core.cli.job_arguments import NO_WORKSPACE, PATHS, given, is_relative
from colpo_core.cli.main import colpo, main
from colpo_core.environment import in_ray_job


def job(*command: str) -> None:
    """Run a command with this process's arguments, unless its results would be lost where Ray runs it."""
    arguments = [*command, *sys.argv[1:]]
    if in_ray_job() and (refusal := _refusal(arguments)):
        click.echo(refusal, err=True)
        sys.exit(2)
    main(arguments)


def _refusal(arguments: list[str]) -> str | None:
    try:
        values = {parameter.name: found for parameter, found in given(colpo, arguments).items()}
    except click.ClickException:
        return None  # `main` words it
    except click.exceptions.Exit as helped:
        sys.exit(helped.exit_code)
    if not values.setdefault("workspace", [os.environ.get("COLPO_WORKSPACE")])[0]:
        return NO_WORKSPACE
    relative = [path for name in PATHS for path in values.get(name, ()) if is_relative(path)]
    if relative:
        return (
            f'"{relative[0]}" is a relative path. A job runs in a temporary folder of Ray\'s, which holds only code. '
            "Give an absolute path that every node mounts, or an s3:// address."
        )
    return None


if __name__ == "__main__":
    job()
