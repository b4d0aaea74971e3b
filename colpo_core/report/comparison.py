"""The page that compares several runs."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import jinja2

from colpo_core.evaluation.scoring import Estimate
from colpo_core.report.findings import Findings


def write_comparison(runs: Sequence[Findings], differences: Mapping[str, Mapping[str, Estimate]], folder: Path) -> None:
    """Write `report.html` into `folder`. `differences` are each later recipe's metrics less the first's."""
    page = jinja2.Template(
        "<table>{% for run in runs %}<tr><td>{{ run.recipe.name }}<td>{{ run.metrics.auroc }}"
        "<td>{{ differences.get(run.recipe.name, {}).get('auroc', '') }}{% endfor %}</table>",
        autoescape=True,
    )
    (folder / "report.html").write_text(page.render(runs=runs, differences=differences), encoding="utf-8")
