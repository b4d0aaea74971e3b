"""What a recipe may say. `schemas/recipe.json` is written from these classes."""

import inspect
from typing import Annotated, Any, Literal, TypeVar, get_args

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveFloat,
    PositiveInt,
    TypeAdapter,
    ValidationInfo,
    WithJsonSchema,
    field_serializer,
    field_validator,
)

from colpo_core.errors import UserError
from colpo_core.imaging.augment import Augmentation
from colpo_core.imaging.preprocess import Preprocessing, Region
from colpo_core.networks.cervix import can_find_cervix
from colpo_core.networks.descriptors import Descriptor
from colpo_core.networks.hardware import Precision
from colpo_core.recipes.estimators import FROM_PYTHON, classifier_class, typed

T = TypeVar("T")


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _names(value: Any) -> Any:
    """No column's stored name has a comma."""
    return [name.strip() for name in value.split(",")] if isinstance(value, str) else _listed(value)


Several = Annotated[tuple[T, ...], BeforeValidator(_listed), Field(min_length=1)]
View = Literal["acetic", "green", "iodine", "saline", "other", "all"]
Seed = Annotated[int, Field(ge=0, lt=2**31)]


class BaseRecipe(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)

    name: str = "custom"
    """What runs and comparisons call it. Default: the file's name."""
    views: Several[View] = ("acetic",)
    """The views to train on. Where none is stated, green-filter and iodine photos are recognised."""
    image_size: int = Field(224, ge=32, le=1024)
    """The side of the square that images are resized to."""
    region: Region = "whole"
    """Keep the whole frame, crop to the cervix, or black out the rest. auto crops wide shots only; it needs
    DINOv2-small among the backbones and 168 pixels or more, and is whole otherwise."""
    denoise: bool = False
    """Non-local means denoising."""
    balance: bool = False
    """Give every class the same weight in training, and the same prior."""
    precision: Precision | Literal["auto"] = "auto"
    """auto is half precision where the hardware has it, and fp32 elsewhere. int8 is for frozen networks on a CPU."""
    clinical: Annotated[tuple[str, ...], BeforeValidator(_names)] = ()
    """Label columns, such as hpv and age, to use as inputs beside the images."""
    sensitivity: float = Field(0, ge=0, lt=1)
    """For two classes: set the threshold to reach this sensitivity. 0 answers with the likelier class."""
    split: Literal["folds", "holdout", "site", "dataset", "given"] = "folds"
    """Hold out random folds, a tenth of the patients, each site, each dataset, or the folds of `fold_column`."""
    fold_column: str = "fold"
    folds: int = Field(5, ge=2, le=100)
    repeats: int = Field(1, ge=1, le=100)
    """Repeat r splits with seed + r."""
    seed: Seed = 0

    @property
    def preprocessing(self) -> Preprocessing:
        cannot = self.region == "auto" and not can_find_cervix(getattr(self, "backbones", ()), self.image_size)
        return Preprocessing(self.image_size, "whole" if cannot else self.region, self.denoise)

    @property
    def stored_augmentation(self) -> tuple[bool, int]:
        """Whether stored variants balance the classes, and how many times each training image stands."""
        return False, 1

    @property
    def learns_grades(self) -> bool:
        return False


class PooledRecipe(BaseRecipe):
    """What all models on the pooled blocks of frozen networks have in common."""

    backbones: Several[str] = ("resnet50.tv_in1k",)
    """timm names, each optionally followed by =FILE. Their descriptors are concatenated."""
    descriptor: Descriptor = "cbf"
    """cbf is the max of blocks 1-2 and the mean of the others; last is the mean of the last block;
    tokens is each block's class token, or cbf for a network that has none;
    weighted is the mean of the last three blocks, weighted towards the centre and the cervix."""
    scaling: Literal["min-max", "z-score", "none"] = "min-max"
    """How each feature is scaled, going by the training fold."""
    inner_folds: int = Field(3, ge=2, le=20)
    inner_repeats: int = Field(0, ge=0, le=100)
    """How often the inner folds are dealt, for calibration and the threshold. 0 goes by the cohort's size, up to 30."""
    variations: int = Field(1, ge=1, le=50)
    """How many times each training image stands: once as it is, and otherwise randomly varied."""
    augmentation_seed: Seed = 0

    @property
    def augmentation(self) -> Augmentation:
        return Augmentation(self.augmentation_seed)

    @property
    def stored_augmentation(self) -> tuple[bool, int]:
        return self.balance, self.variations

    @property
    def calibrates_on_inner_folds(self) -> bool:
        return True


class LinearRecipe(PooledRecipe):
    """A ridge or SVM head on frozen features."""

    model: Literal["svm", "ridge"] = "svm"
    penalty: Several[PositiveFloat] = (1.0,)
    """The ridge penalties to choose from, on inner folds, in multiples of the number of features."""
    C: Several[PositiveFloat] = (0.01, 0.1, 1.0)
    """The SVM's costs to choose from, on inner folds."""

    @property
    def learns_grades(self) -> bool:
        return self.model == "ridge"


class TunedRecipe(PooledRecipe):
    """The mean of a ridge on frozen features and of the last backbone, a transformer, with its last blocks tuned."""

    model: Literal["tuned"]
    descriptor: Literal["weighted"] = "weighted"
    variations: int = Field(1, ge=1, le=1)
    """Tuning draws variants of its own."""
    penalty: PositiveFloat = 1.0
    """The ridge's penalty, in multiples of the number of features."""
    blocks: int = Field(0, ge=0, le=24)
    """How many blocks are tuned. 0 is 6 where the hardware does that within 20 minutes, and else 3."""
    epochs: int = Field(0, ge=0)
    """Passes with one photo of each patient. 0 is 60 or 12, by the same rule."""
    gpus_per_trial: float = Field(0, ge=0, le=1)
    """The share of a GPU that one fold takes, where there are GPUs. 0 spreads them, up to six to a GPU."""

    @property
    def learning_rate(self) -> float:
        """Of the last block. The more blocks learn, the less each should."""
        return 1.5e-4 if self.blocks <= 3 else 6e-5

    @property
    def stored_augmentation(self) -> tuple[bool, int]:
        return False, 1

    @property
    def learns_grades(self) -> bool:
        return True

    @property
    def calibrates_on_inner_folds(self) -> bool:
        return False


class EstimatorRecipe(PooledRecipe):
    """A classifier with scikit-learn's interface, on frozen features."""

    model: Literal["sklearn"]
    estimator: Annotated[Any, WithJsonSchema({"type": "string"})]
    """A classifier of sklearn, such as LogisticRegression. From Python, any object with its interface."""
    params: Annotated[dict[str, Any], BeforeValidator(typed)] = {}
    """The arguments of a named estimator."""

    @field_validator("estimator")
    @classmethod
    def _is_classifier(cls, estimator: Any) -> Any:
        if isinstance(estimator, str):
            return estimator if estimator.startswith(FROM_PYTHON) else classifier_class(estimator).__name__
        scores = hasattr(estimator, "decision_function") or hasattr(estimator, "predict_proba")
        if isinstance(estimator, type) or not (scores and hasattr(estimator, "fit")):
            raise ValueError("give a name, or an object with fit, and with decision_function or predict_proba")
        return estimator

    @field_validator("params")
    @classmethod
    def _are_its_arguments(cls, params: dict[str, Any], info: ValidationInfo) -> dict[str, Any]:
        if params and "estimator" in info.data:
            if not isinstance(name := info.data["estimator"], str):
                raise ValueError("set them on the estimator itself")
            if not set(params) <= set(known := inspect.signature(classifier_class(name)).parameters):
                raise ValueError(f"{name} takes {', '.join(known)}")
        return params

    @field_serializer("estimator", when_used="json")
    def _named(self, estimator: Any) -> str:
        return estimator if isinstance(estimator, str) else f"{FROM_PYTHON}{type(estimator).__name__}"

    @property
    def estimator_in_words(self) -> str:
        if not isinstance(self.estimator, str):
            return " ".join(repr(self.estimator).split())
        return f"{self.estimator.removeprefix(FROM_PYTHON)}({', '.join(f'{k}={v!r}' for k, v in self.params.items())})"

    def new_estimator(self) -> Any:
        if not isinstance(self.estimator, str):
            return self.estimator
        if self.estimator.startswith(FROM_PYTHON):
            raise UserError("The run's estimator was passed from Python. Pass it to `colpo_core.train` again.")
        try:
            return classifier_class(self.estimator)(**self.params)
        except TypeError as error:
            raise UserError(f"{error}. An estimator that holds others has to be passed from Python.") from None


class NetworkRecipe(BaseRecipe):
    """A network trained end to end. A list of learning rates, batch sizes or dropouts is a search."""

    model: Literal["cnn"]
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"
    network: str = "se-cnn"
    """se-cnn, a timm name or torchvision/NAME; the last two optionally followed by =FILE."""
    head: Literal["pooled", "reduced", "flat"] = "pooled"
    """The SE-CNN's head."""
    epochs: int = Field(130, ge=1)
    """The most epochs, over both phases."""
    fine_tune_share: float = Field(0.6, ge=0, lt=1)
    """The share of the epochs that is the second phase, at a tenth of the learning rate."""
    learning_rate: Several[PositiveFloat] = (1e-4,)
    batch_size: Several[Annotated[int, Field(ge=2)]] = (32,)
    dropout: Several[Annotated[float, Field(ge=0, lt=1)]] = (0.5,)
    freeze_first_phase: bool = False
    """Train only the dense layers in the first phase."""
    patience: PositiveInt = 10
    """Epochs without a better validation loss that end a phase."""
    augment: bool = True
    """Live augmentation."""
    gpus_per_trial: float = Field(0, ge=0, le=1)
    """The share of a GPU that one trial takes, where there are GPUs. 0 spreads them, up to six to a GPU."""


Recipe = LinearRecipe | TunedRecipe | EstimatorRecipe | NetworkRecipe
RECIPES = {model: one for one in get_args(Recipe) for model in get_args(one.model_fields["model"].annotation)}
RECIPE: TypeAdapter[Recipe] = TypeAdapter(Annotated[Recipe, Field(discriminator="model")])
