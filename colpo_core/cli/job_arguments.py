"""A command line that means the same on a cluster as it does here."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from colpo_core.errors import UserError

PATHS = ("workspace", "source", "labels", "images", "to", "out", "output")  # the parameters that name files
NO_WORKSPACE = (
    "A job needs --workspace or COLPO_WORKSPACE: the default workspace would lie on one node alone. "
    "Name a folder that every node mounts, or an s3:// address."
)


def given(commands: click.Group, arguments: Sequence[str]) -> dict[click.Parameter, list[Any]]:
    """The values that a command line, which starts with the command's name, gives to each parameter."""
    name, *rest = arguments or [""]
    if name not in commands.commands:
        raise click.UsageError(
            f'"{name}" is no command of colpo\'s. Write, for example: colpo submit -- run SOURCE ...'
        )
    context = commands.commands[name].make_context(f"colpo {name}", rest)
    return {
        parameter: list(value) if isinstance(value := context.params[str(parameter.name)], tuple) else [value]
        for parameter in context.command.params
        if context.get_parameter_source(str(parameter.name)) is ParameterSource.COMMANDLINE
    }


def is_relative(path: str | os.PathLike[str]) -> bool:
    return "://" not in str(path) and not Path(path).expanduser().is_absolute()


def portable(
    commands: click.Group, arguments: Sequence[str], workspace: str | None
) -> tuple[list[str], dict[str, str]]:
    """The command line with a workspace and absolute paths, and the recipe files that must travel with it."""
    options, positional, recipes = [], [], dict[str, str]()
    for parameter, values in given(commands, arguments).items():
        for value in values:
            if parameter.name == "workspace":
                workspace = value
            elif not isinstance(parameter, click.Option):
                positional.append(_portable(parameter, value, recipes))
            elif parameter.is_flag:
                options.append((parameter.opts if value else parameter.secondary_opts)[0])
            else:
                options.append(f"{max(parameter.opts, key=len)}={_portable(parameter, value, recipes)}")
    if not (workspace := workspace or os.environ.get("COLPO_WORKSPACE")):
        raise UserError(NO_WORKSPACE)
    return [arguments[0], f"--workspace={_absolute(workspace)}", *options, "--", *positional], recipes


def _portable(parameter: click.Parameter, value: Any, recipes: dict[str, str]) -> str:
    value = str(value)
    if parameter.name in PATHS or (parameter.name == "model" and Path(value, "MLmodel").is_file()):
        return _absolute(value)
    if parameter.name == "backbones" and "=" in value:
        name, _, file = value.partition("=")
        return f"{name}={_absolute(file)}"
    return _packed(value, recipes) if parameter.name in ("recipe", "recipes") else value


def _packed(recipe: str, recipes: dict[str, str]) -> str:
    """A recipe file travels with all that it extends written out."""
    from colpo_core.recipes.loading import built_in, load_recipe

    source, *inline = re.split(r":(?=\w+=)", recipe)
    if source in built_in():
        return recipe
    file = f"recipe-{len(recipes)}.yaml"
    recipes[file] = load_recipe(source).model_dump_json(exclude_unset=True)  # JSON is YAML
    return ":".join([file, *inline])


def _absolute(path: str) -> str:
    # Links stay as they are: /data may be the name that the nodes share, and its target this machine's own.
    return path if "://" in path else os.path.abspath(Path(path).expanduser())  # noqa: PTH100
