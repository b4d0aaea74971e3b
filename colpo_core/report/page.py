"""The HTML report of a run."""

from collections.abc import Sequence
from pathlib import Path

import yaml

from colpo_core.report import tables
from colpo_core.report.cautions import cautions
from colpo_core.report.figures import draw_figures
from colpo_core.report.findings import Findings
from colpo_core.report.gallery import GalleryEntry
from colpo_core.report.methods import methods
from colpo_core.report.redact import model_without_path, without_paths
from colpo_core.report.rendering import write_csv, write_page
from colpo_core.report.wording import headline


def write_report(findings: Findings, folder: Path, gallery: Sequence[GalleryEntry] = ()) -> None:
    """Write `report.html`, `figures/` and `metrics_by_class.csv` into `folder`."""
    by_class = tables.by_class(findings)
    header = ["level", "class", "count", *(name.lower() for name in by_class["image"].header[2:])]
    rows = [[level, *row] for level, table in by_class.items() for row in table.rows]
    write_csv(folder / "metrics_by_class.csv", [header, *rows])
    recipe = without_paths(findings.recipe.model_dump(mode="json"))
    write_page(
        "report.html",
        folder,
        draw_figures(findings),
        findings=findings,
        model=findings.evaluated and model_without_path(findings.evaluated),
        headline=headline(findings),
        cautions=cautions(findings),
        cohort=tables.cohort(findings),
        left_out=tables.left_out(findings),
        declined=tables.declined(findings),
        overall=tables.overall(findings),
        by_class=by_class,
        by_fold=tables.by_fold(findings),
        by_repeat=tables.by_repeat(findings),
        by_site=tables.by_column(findings, "site"),
        by_view=tables.by_column(findings, "view"),
        trust=tables.trust(findings),
        consistency=tables.consistency(findings),
        clinical=tables.clinical(findings),
        gallery=() if findings.anonymous else gallery,
        methods=methods(findings),
        recipe=yaml.safe_dump(recipe, sort_keys=False, allow_unicode=True, default_flow_style=None),
    )
