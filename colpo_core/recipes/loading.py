"""From a recipe's name or file, and the user's settings, to a checked recipe."""

import difflib
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from colpo_core.errors import UserError
from colpo_core.recipes.schema import RECIPE, RECIPES, BaseRecipe, Recipe

BUILT_IN = Path(__file__).parent
RecipeLike = Recipe | str | os.PathLike[str]
Settings = Mapping[str, Any] | Sequence[str]  # values by key, or "KEY=VALUE" texts


def built_in() -> list[str]:
    return sorted(file.stem for file in BUILT_IN.glob("*.yaml"))


def load_recipe(recipe: RecipeLike = "default", settings: Settings = (), estimator: Any = None) -> Recipe:
    """A built-in name or a YAML file, optionally followed by `:KEY=VALUE` parts. `settings` come before those."""
    settings = _settings(settings) | ({} if estimator is None else {"estimator": estimator})
    if isinstance(recipe, BaseRecipe):
        return _validate({**recipe.model_dump(exclude_unset=True), "model": recipe.model, **settings}, recipe.name)
    source, *inline = re.split(r":(?=\w+=)", os.fspath(recipe))
    values = _read(_find(source, Path()), ())
    values["name"] = ":".join([str(values["name"]), *inline])
    return _validate({**values, **settings, **_settings(inline)}, source)


class _Loader(yaml.BaseLoader):
    """Every scalar stays text for pydantic to read, since YAML 1.1 takes 1e-4 for text and 010 for 8."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [str(key.value) for key, _ in node.value]
        if twice := [key for key, _ in node.value if keys.count(str(key.value)) > 1]:
            raise yaml.MarkedYAMLError(problem=f'"{twice[-1].value}" is set twice', problem_mark=twice[-1].start_mark)
        return super().construct_mapping(node, deep)


def _find(source: str, folder: Path) -> Path:
    if source in built_in():
        return BUILT_IN / f"{source}.yaml"
    if (file := folder / Path(source).expanduser()).is_file():
        return file.resolve()
    raise UserError(f'There is no recipe "{source}". Give a YAML file, or one of: {", ".join(built_in())}.')


def _read(file: Path, extending: tuple[Path, ...]) -> dict[str, Any]:
    if file in extending:
        raise UserError(f"The recipe {file} extends itself. Make it extend another one.")
    values = _parse(file.read_bytes(), str(file))
    if not isinstance(values, dict):
        raise UserError(f"{file} is not a recipe. Write one `key: value` on each line, such as `folds: 10`.")
    for key in values.keys() & {"backbones", "network"}:
        values[key] = _beside(values[key], file.parent)
    base = _read(_find(str(values.pop("extends")), file.parent), (*extending, file)) if "extends" in values else {}
    return {**base, "name": file.stem, **values}


def _beside(network: Any, folder: Path) -> Any:
    """A weights file in a recipe is relative to the recipe."""
    if isinstance(network, list):
        return [_beside(one, folder) for one in network]
    name, _, file = str(network).partition("=")
    return f"{name}={folder / Path(file.strip()).expanduser()}" if file else network


def _parse(text: bytes | str, source: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.YAMLError as error:
        raise UserError(f"{source} is not valid YAML: {error}") from None


def _settings(settings: Settings) -> dict[str, Any]:
    if isinstance(settings, Mapping):
        return dict(settings)
    if malformed := [text for text in settings if "=" not in text]:
        raise UserError(f'The setting "{malformed[0]}" has no value. Write KEY=VALUE, such as folds=10.')
    pairs = (text.split("=", 1) for text in settings)
    return {key.strip(): _parse(value, f"The value of {key}") for key, value in pairs}


def _validate(values: dict[str, Any], source: str) -> Recipe:
    values = {"model": "svm", **values} | ({"model": "sklearn"} if "estimator" in values else {})
    try:
        return RECIPE.validate_python(values)
    except ValidationError as error:
        known = RECIPES.get(str(values["model"]), BaseRecipe).model_fields
        # A bad item also makes its list too short: one message for each key is enough.
        problems = {str(problem["loc"][1:2]): _word(problem, list(known)) for problem in error.errors()[::-1]}
        raise UserError("\n  ".join([f"The recipe {source} has mistakes:", *reversed(problems.values())])) from None


def _word(problem: Any, known: list[str]) -> str:
    if not problem["loc"]:
        return f"model: {problem['msg']}."
    key = str(problem["loc"][1])
    if problem["type"] != "extra_forbidden":
        hint = " Write a list as [a, b]." if "," in str(problem["input"]) else ""
        return f"{key}: {problem['msg']}, not {problem['input']!r}.{hint}"
    near = difflib.get_close_matches(key.lower(), known, 1) or difflib.get_close_matches(key.upper(), known, 1)
    remedy = f"Did you mean {near[0]}?" if near else f"It has: {', '.join(known)}."
    return f"{key}: model {problem['loc'][0]} has no such setting. {remedy}"
