"""The report and the model card of a segmentation head. Neither holds a photo, a path or an identifier."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from colpo_core.datasets.words import counted
from colpo_core.evaluation.scoring import Estimate
from colpo_core.evaluation.target import Target
from colpo_core.models.segmentation import SegmentationModel
from colpo_core.recipes.schema import PooledRecipe
from colpo_core.report.card import markdown_text
from colpo_core.report.document import Table
from colpo_core.report.rendering import templates, write_page
from colpo_core.report.wording import FEW, interval

_NAMES = {"dice": "Dice", "pixel_auroc": "Pixel AUROC", "peak_inside": "Peak inside the mask"}
_SPLITS = {
    "folds": "in {folds} folds",
    "holdout": "by holding out a tenth",
    "site": "by holding out each site",
    "dataset": "by holding out each dataset",
    "given": "in the folds of the column {fold_column}",
}


@dataclass(frozen=True)
class MaskFindings:
    dataset: str
    synthetic: bool
    target: Target
    recipe: PooledRecipe
    images: pd.DataFrame
    left_out: dict[str, int]
    declined: dict[str, int]
    scored: int  # patients whose masks show the region
    metrics: dict[str, Estimate]


def write_mask_report(findings: MaskFindings, folder: Path) -> None:
    write_page("segmentation.html", folder, **_content(findings))


def mask_card(findings: MaskFindings) -> str:
    return (
        templates(finalize=markdown_text, keep_trailing_newline=True)
        .get_template("segmentation.md")
        .render(_content(findings))
    )


def _content(findings: MaskFindings) -> dict[str, Any]:
    metrics, images = findings.metrics, findings.images
    scores = [
        (words, metrics[name], metrics[f"centre_{name}"], metrics[f"{name}_gain"])
        for name, words in _NAMES.items()
        if name in metrics
    ]
    counts = [(f"Region {label}", len(rows)) for label, rows in images.groupby("label")]
    counts += [(f"Declined, of those with the region {label}", count) for label, count in findings.declined.items()]
    counts += [(f"Left out: {reason}", count) for reason, count in findings.left_out.items()]
    return {
        "findings": findings,
        "headline": _headline(findings),
        "cautions": mask_cautions(findings),
        "scores": Table(("Metric", "Segmentation head", "Image centre", "Difference"), scores),
        "counts": Table(("Images", "Count"), counts),
        "methods": _methods(findings.recipe, findings.target),
    }


def _headline(findings: MaskFindings) -> str:
    dice, peak, centre = (findings.metrics[name] for name in ("dice", "peak_inside", "centre_peak_inside"))
    return (
        f"On {counted(findings.scored, 'patient')} that it had not seen, the region overlaps the mask with a Dice of "
        f"{dice.value:.2f} (95% interval {interval(dice, 2)}). The map's peak lies inside the mask {peak.value:.0%} "
        f"of the time, and the image's centre {centre.value:.0%}."
    )


def mask_cautions(findings: MaskFindings) -> list[tuple[str, str]]:
    found, metrics = [], findings.metrics
    if findings.synthetic:
        found.append(("Synthetic data.", "The images were generated. The scores say nothing about real patients."))
    if not metrics["dice_gain"].low > 0:
        found.append(("No better than a central disc.", "The interval of the gain in Dice does not lie above 0."))
    if findings.scored < FEW:
        found.append(("Few patients.", "The intervals understate the uncertainty."))
    if "false_alarms" in metrics and (share := metrics["false_alarms"].value) > 0.1:
        grounds = f"It also draws a region on {share:.0%} of the images whose mask is empty."
        found.append(("It tells where, not whether.", grounds))
    return found


def _methods(recipe: PooledRecipe, target: Target) -> str:
    return (
        f"Whole frames were resized to {recipe.image_size} pixels{' and denoised' if recipe.denoise else ''}. "
        f"{' '.join(SegmentationModel.method(recipe, target))} It was validated "
        f"by patient {_SPLITS[recipe.split].format(**vars(recipe))} ({counted(recipe.repeats, 'repeat')}), and "
        "patients who share a photo counted as one. The image centre's region is a disc of the training masks' mean "
        "area. The registered model was refitted on everyone."
    )
