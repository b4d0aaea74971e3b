"""Which cases are shown. A filter is the query of a page's address."""

from __future__ import annotations

from typing import Literal
from urllib.parse import urlencode

import numpy as np
import pyarrow.compute as pc
from pydantic import BaseModel, ConfigDict, Field

from colpo_core.review.answers import ERRORS
from colpo_core.review.cases import Reviewer
from colpo_core.review.catalog import Catalog, NotFound
from colpo_core.review.library import Library
from colpo_core.review.sources import Source
from colpo_core.store.verdicts import unblinding

# The scores have no scale that holds across cameras, so a poor photo is one in the worst tenth of its dataset.
WORST_SHARE = 0.1
QUALITY = {"blurred": ("blur", 1), "glare": ("glare", 1), "dark": ("exposure", -1)}


class Filter(BaseModel):
    model_config = ConfigDict(frozen=True)

    outcome: Literal["", "errors", "missed", "false alarm", "wrong class", "declined", "right"] = ""
    site: str = ""
    quality: Literal["", "blurred", "glare", "dark"] = ""
    label: tuple[str, ...] = ()  # each COLUMN=VALUE
    verdict: Literal["", "open", "right", "wrong", "unsure", "unusable", "reading"] = ""
    patient: str = ""  # a part of her identifier
    target: str = ""  # the label column that is shown and judged
    page: int = Field(default=1, ge=1)

    def allowed(self, reviewer: Reviewer) -> Filter:
        """A blind reviewer would learn a case's label from the filter that found it."""
        if not reviewer.blind:
            return self.model_copy(update={"label": tuple(filter(None, self.label))})
        verdict = self.verdict if self.verdict == "open" else ""
        return self.model_copy(update={"outcome": "", "label": (), "patient": "", "verdict": verdict})

    def query(self, **changes: object) -> str:
        """What follows an address. It is for the first page, unless `changes` names another."""
        stated = self.model_copy(update={"page": 1, **changes}).model_dump(exclude_defaults=True)
        return f"?{urlencode(stated, doseq=True)}" if stated else ""

    def column(self, source: Source) -> str | None:
        if self.target and self.target not in source.targets:
            raise NotFound(f'There is no label "{self.target}" here. Choose one in the list of cases.')
        return self.target or next(iter(source.targets), None)


def select(library: Library, source: Source, wanted: Filter, reviewer: Reviewer) -> tuple[np.ndarray, np.ndarray]:
    """The source's rows in the reviewer's order, and whether the filter keeps each row."""
    cases = source.cases
    kept = source.each(lambda catalog: _matching(library, catalog, wanted, reviewer))
    if wanted.outcome and "outcome" in cases:
        kept &= cases.outcome.isin(ERRORS if wanted.outcome == "errors" else [wanted.outcome]).to_numpy()
    if wanted.site:
        kept &= cases.site.isin([wanted.site]).to_numpy()
    if wanted.patient:
        kept &= cases.patient.str.contains(wanted.patient.strip(), case=False, regex=False).to_numpy(bool)
    return source.shuffled if reviewer.blind else np.arange(len(cases)), kept


def _matching(library: Library, catalog: Catalog, wanted: Filter, reviewer: Reviewer) -> np.ndarray:
    """The conditions on photos, by case. One photo that meets a condition is enough."""
    kept = np.ones(len(catalog.cases), bool)
    for column, _, value in (label.partition("=") for label in wanted.label):
        kept &= catalog.cases_with(pc.equal(catalog.values(column), value).fill_null(False).to_numpy())
    if wanted.quality:
        name, sign = QUALITY[wanted.quality]
        scores = sign * catalog.images[name]
        kept &= catalog.cases_with((scores > scores.quantile(1 - WORST_SHARE)).to_numpy())
    if wanted.verdict:
        log = library.verdicts(catalog)
        log = log[log.position >= 0]
        if wanted.verdict == "open":
            done = unblinding(log, reviewer.name)
            done &= reviewer.blind or (log.status == "standing") & (log.verdict != "unusable")
            return kept & ~catalog.cases_with(log.position[done].to_numpy())
        kept &= catalog.cases_with(
            log.position[(log.status == "standing") & (log.verdict == wanted.verdict)].to_numpy()
        )
    return kept
