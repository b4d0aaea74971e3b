"""The model card. It travels with the model, so it holds no photo, path or identifier."""

import re

from colpo_core.report.cautions import cautions
from colpo_core.report.findings import Findings
from colpo_core.report.headline import headline
from colpo_core.report.methods import describe_validation
from colpo_core.report.model_description import describe_model
from colpo_core.report.rendering import templates
from colpo_core.report.sections.participants import cohort
from colpo_core.report.sections.performance import adaptation, by_column, clinical, overall
from colpo_core.report.sections.referrals import by_grade, other_counts

CARD_FILE = "MODEL_CARD.md"
LONGEST_DESCRIPTION = 5000  # the column of MLflow's registry
_REST = f"\n\nThe rest is in `{CARD_FILE}`, in the model's folder."


def model_card(findings: Findings) -> str:
    scores = [make(findings) for make in (overall, adaptation, clinical, by_grade, other_counts)]
    scores.append(by_column(findings, "dataset"))
    return (
        templates(finalize=markdown_text, keep_trailing_newline=True)
        .get_template("card.md")
        .render(
            findings=findings,
            headline=headline(findings),
            cautions=cautions(findings),
            cohort=cohort(findings),
            scores=[table for table in scores if table],
            model=describe_model(findings.recipe, findings.target),
            validation=describe_validation(findings),
            sites=findings.images.site.nunique(),
            views=sorted(findings.images.view.dropna().unique()),
        )
    )


def as_description(card: str) -> str:
    """As much of the card as a model version's description holds."""
    if len(card) <= LONGEST_DESCRIPTION:
        return card
    return card[: LONGEST_DESCRIPTION - len(_REST)].rpartition("\n\n")[0] + _REST


def markdown_text(value: object) -> str:
    """On one line, and with nothing that Markdown would act on."""
    text = " ".join(str(value).split()).replace("&", "&amp;").replace("<", "&lt;")
    return re.sub(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)
