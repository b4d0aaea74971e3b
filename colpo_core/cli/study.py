"""The options of a study report, for every command that writes one."""

import functools
from collections.abc import Callable
from dataclasses import fields
from typing import Any

import click

from colpo_core.cli.common import options
from colpo_core.report.options import StudyOptions

_OPTIONS = options(
    click.option(
        "--subgroup",
        "subgroups",
        multiple=True,
        metavar="COLUMN",
        help="Report the scores by this label. Numbers go in thirds, or as in age=30,50. Repeat it.",
    ),
    click.option(
        "--reader",
        "readers",
        multiple=True,
        metavar="COLUMN",
        help="Compare with a clinician's reading or a test: via, 'swede>=5' or impression=high,cancer. Repeat it.",
    ),
    click.option(
        "--characteristic",
        "characteristics",
        multiple=True,
        metavar="COLUMN",
        help="A label for the table of patients. Repeat it. Default: all but free text.",
    ),
    click.option("--prevalence", type=float, help="Give referrals and net benefit at this prevalence, such as 0.02."),
    click.option(
        "--unverified",
        metavar="COLUMN",
        help="A yes/no label for patients with no reference test, or as in biopsy=no.",
    ),
)


def study_options(function: Callable[..., Any]) -> Any:
    """Adds the options, and passes them as one argument, `study`."""

    @functools.wraps(function)
    def gathered(**arguments: Any) -> Any:
        study = StudyOptions(**{field.name: arguments.pop(field.name) for field in fields(StudyOptions)})
        return function(study=study, **arguments)

    return _OPTIONS(gathered)
