import json
from pathlib import Path

import jsonschema
import pytest
import yaml

import colpo_core
from colpo_core.maintenance.contracts import contracts
from colpo_core.recipes.loading import BUILT_IN

SCHEMAS = Path(__file__).parents[1] / "schemas"


@pytest.mark.parametrize("name", contracts())
def test_the_published_schema_is_the_one_in_the_code(name):
    assert (SCHEMAS / name).read_text() == contracts()[name], "run `make schemas`"


def test_the_recipe_schema_takes_the_built_in_recipes_and_no_misspelling():
    schema = json.loads((SCHEMAS / "recipe.json").read_text())
    for file in BUILT_IN.glob("*.yaml"):
        jsonschema.validate(yaml.safe_load(file.read_text()), schema)
    jsonschema.validate({"extends": "cbf-resnet50", "C": 0.1}, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"fold": 5}, schema)


def test_every_verb_is_a_function_that_type_checkers_see_too():
    source = Path(colpo_core.__file__).read_text()
    for name in dir(colpo_core):
        assert callable(getattr(colpo_core, name))
        assert f"import {name} as {name}\n" in source
