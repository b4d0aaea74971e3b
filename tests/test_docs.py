"""The manual's commands exist, its links lead somewhere, and its tutorial runs."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import click
import pytest
import yaml

from colpo_core.cli.main import colpo
from colpo_core.recipes.loading import load_recipe
from colpo_core.recipes.schema import RECIPES

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "mlflow/README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_commands_parse_and_links_resolve(page):
    text = page.read_text().replace("\\\n", " ")
    shown = "\n".join([*blocks(page, "sh"), *re.findall(r"^    (.*)", text, re.MULTILINE)]).replace("\\\n", " ")
    for line in re.findall(r"^(?:\.venv/bin/)?colpo (.*)", shown, re.MULTILINE):
        name, *arguments = shlex.split(re.split(r" (?:&&?|\|) | &$", line)[0], comments=True)
        command = colpo.commands[name]
        command.parse_args(click.Context(command), arguments)
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / target).exists(), target


def test_the_manual_names_every_command_and_setting():
    manual = "".join(page.read_text() for page in PAGES)
    assert [name for name in colpo.commands if f"colpo {name}" not in manual] == []
    settings = (ROOT / "docs/recipes.md").read_text()
    assert [name for kind in RECIPES.values() for name in kind.model_fields if f"`{name}`" not in settings] == []


def test_the_example_recipe_loads(tmp_path):
    [example] = blocks(ROOT / "docs/recipes.md", "yaml")
    (tmp_path / "mine.yaml").write_text(example)
    assert load_recipe(tmp_path / "mine.yaml").repeats == yaml.safe_load(example)["repeats"]


@pytest.mark.slow
def test_the_tutorial_runs(tmp_path):
    page = ROOT / "docs/tutorial.md"
    (tmp_path / "last.py").write_text("".join(blocks(page, "python")))
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    script = "".join(blocks(page, "sh")) + "python last.py"
    done = subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    assert "without 24 patients that the model has seen" in done.stdout
    assert "label='lesion'" in done.stdout
