"""The HTML report of a run."""

from pathlib import Path

import jinja2

from colpo_core.report.findings import Findings


def write_report(findings: Findings, folder: Path) -> None:
    """Write `report.html` into `folder`."""
    templates = jinja2.Environment(loader=jinja2.PackageLoader("colpo_core.report"), autoescape=True)
    page = templates.get_template("report.html").render(findings=findings)
    (folder / "report.html").write_text(page, encoding="utf-8")
