"""The `colpo` command."""

import errno
import signal
import sys
from collections.abc import Sequence

import click

from colpo_core.cli import cluster, explain, features, ingest, maintenance, models, registry, reports, review, training
from colpo_core.environment import assign, collect_garbage_rarely
from colpo_core.errors import UserError

MODULES = (training, reports, ingest, features, models, explain, review, maintenance, registry, cluster)


@click.group(
    commands=[one for module in MODULES for one in vars(module).values() if isinstance(one, click.Command)],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(package_name="colpo")
def colpo() -> None:
    """From colposcopy images to a feature store, a model validated on new patients, and a registry entry.

    Start with `colpo demo`, then `colpo run FOLDER --target COLUMN`.
    """


def main(arguments: Sequence[str] | None = None) -> None:
    assign({"RAY_ENABLE_AUTO_CONNECT": "0"})  # a Ray that starts by itself has none of our private settings
    collect_garbage_rarely()
    # So that `kill` and a closed terminal clean up as Ctrl-C does.
    for name in {"SIGTERM", "SIGHUP"} & set(dir(signal)):
        if signal.getsignal(getattr(signal, name)) == signal.SIG_DFL:
            signal.signal(getattr(signal, name), signal.default_int_handler)
    try:
        colpo(arguments, prog_name="colpo")
    except UserError as error:
        click.echo(error, err=True)
        sys.exit(2)
    except OSError as error:
        remedy = " Free some space and run the command again: what was committed is kept." * (
            error.errno == errno.ENOSPC
        )
        click.echo(f"{error}.{remedy}", err=True)
        sys.exit(2)
