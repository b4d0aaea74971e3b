import pytest

from colpo_core.errors import UserError
from colpo_core.recipes.loading import built_in, load_recipe

CLEAN = "extends: cbf-resnet50\nfolds: 10\nC: [0.01, 0.1]\ndenoise: true\n"


def loaded(tmp_path, content):
    file = tmp_path / "mine.yaml"
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_recipe(file)


def test_every_row_of_the_papers_tables_is_built_in():
    recipes = {name: load_recipe(name) for name in built_in()}
    rows = {
        (len(r.backbones), r.backbones[0].partition(".")[0], r.descriptor) for r in recipes.values() if r.model == "svm"
    }
    networks = [(1, "resnet50"), (1, "resnet101"), (1, "resnet152"), (3, "resnet50")]
    assert rows == {(*network, descriptor) for network in networks for descriptor in ("cbf", "last")}
    assert {name for name, r in recipes.items() if r.model == "cnn"} == {
        "se-cnn",
        "vgg16",
        "resnet18",
        "inception-v1",
        "densenet121",
    }


@pytest.mark.parametrize(
    "typed",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("0.01", "1e-2").replace("true", "Yes").replace("folds: 10", "folds: 010  # ten"),
        f"---\n\n{CLEAN}\n".replace("[0.01, 0.1]", "\n  - 0.01\n  - '0.1'"),
    ],
)
def test_a_recipe_as_people_type_it_is_the_clean_one(tmp_path, typed):
    assert loaded(tmp_path, typed) == loaded(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("fold: 5", "Did you mean folds"),
        ("c: 1", "Did you mean C"),
        ("folds: 5\nfolds: 10", '"folds" is set twice'),
        ("folds: 1", "greater than or equal to 2"),
        ("folds:", "valid integer"),
        ("C: 0,1", r"Write a list as \[a, b\]"),
        ("epochs: 3", "model svm has no such setting"),
        ("model: forest", "'svm', 'ridge', 'tuned'"),
        ("folds = 5", "is not a recipe"),
        ("", "is not a recipe"),
        ("backbones:\n\t- resnet18", "not valid YAML"),
        ("extends: mine.yaml", "extends itself"),
        ("extends: nothing", "There is no recipe"),
    ],
)
def test_a_mistake_is_named(tmp_path, typed, cause):
    with pytest.raises(UserError, match=cause):
        loaded(tmp_path, typed)


def test_settings_apply_in_order_and_inline_ones_name_the_recipe():
    recipe = load_recipe("se-cnn:denoise=false", ["epochs=2", "denoise=true", "learning_rate=[1e-4, 1e-3]"])
    assert (recipe.name, recipe.epochs, recipe.denoise) == ("se-cnn:denoise=false", 2, False)
    assert recipe.learning_rate == (1e-4, 1e-3)


def test_a_weights_file_is_relative_to_its_recipe(tmp_path):
    assert loaded(tmp_path, "backbones: resnet18=w.pth").backbones == (f"resnet18={tmp_path / 'w.pth'}",)
