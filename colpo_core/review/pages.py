"""What every route has at hand: the server's services, the reviewer, and the templates."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Any
from urllib.parse import unquote

import jinja2
from fastapi import Depends, Request
from fastapi.responses import HTMLResponse
from markupsafe import Markup

from colpo_core.datasets.words import counted, tidy
from colpo_core.errors import UserError
from colpo_core.report.wording import number
from colpo_core.review.cases import Case, Reviewer, describe
from colpo_core.review.catalog import Catalog
from colpo_core.review.guards import STATIC
from colpo_core.review.library import Kind, Library
from colpo_core.review.models import Models
from colpo_core.review.pictures import Size, as_jpeg
from colpo_core.review.similar import Similar
from colpo_core.review.sources import Source
from colpo_core.store.workspace import Workspace

PER_PAGE = 20
TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("colpo_core.review"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def _with_code(message: str) -> Markup:
    """A message with what stands between backticks as code."""
    pieces = enumerate(message.split("`"))
    return Markup().join(Markup("<code>{}</code>").format(text) if n % 2 else text for n, text in pieces)


TEMPLATES.filters |= {"counted": counted, "number": number, "with_code": _with_code}
TEMPLATES.globals["static"] = STATIC


class Hidden(UserError):
    """Blind mode keeps this from the reviewer."""


class Services:
    """One server's state. All of it can be made again from the workspace."""

    def __init__(self, workspace: Workspace, always_blind: bool) -> None:
        self.workspace, self.always_blind = workspace, always_blind
        self.library, self.models = Library(workspace), Models(workspace)
        self.similar = Similar(self.library)
        self._jpegs = {"small": lru_cache(2000)(_jpeg), "screen": lru_cache(64)(_jpeg), "full": _jpeg}

    def jpeg(self, catalog: Catalog, image_id: str, size: Size) -> bytes:
        return self._jpegs[size](catalog, image_id, size)  # type: ignore[operator]

    def close(self) -> None:
        self.models.close()


def _jpeg(catalog: Catalog, image_id: str, size: Size) -> bytes:
    return as_jpeg(catalog.files.read({"image_id": image_id, "paths": catalog.paths_of(image_id)}), size)


@dataclass(frozen=True)
class Context:
    """One request's."""

    services: Services
    reviewer: Reviewer

    @classmethod
    def of(cls, request: Request) -> Context:
        """Her name and blind mode are cookies that the page sets, so that all her tabs agree."""
        services, cookies = request.app.state.services, request.cookies
        blind = services.always_blind or cookies.get("colpo_blind") == "1"
        return cls(services, Reviewer(tidy(unquote(cookies.get("colpo_reviewer", "")))[:80], blind))

    @property
    def library(self) -> Library:
        return self.services.library

    def case(self, kind: Kind, name: str, key: str) -> tuple[Source, int, Case]:
        row = (source := self.library.source(kind, name)).find(key)
        return source, row, describe(self.library, source, [row], self.reviewer)[0]

    def require_sight(self, of: str) -> None:
        if self.reviewer.blind:
            way = "Start `colpo review` without --blind" if self.services.always_blind else "Switch blind mode off"
            raise Hidden(f"Blind mode hides {of}, where labels are shown. {way} to look.")

    def page(self, template: str, status: int = 200, /, **content: Any) -> HTMLResponse:
        shared = {"reviewer": self.reviewer, "always_blind": self.services.always_blind}
        return HTMLResponse(TEMPLATES.get_template(template).render(**shared, **content), status)


@dataclass(frozen=True)
class Paging:
    page: int
    count: int  # of the things on all pages

    @classmethod
    def of(cls, page: int, count: int) -> Paging:
        """A page past the end, as after the last open case was reviewed, is the last."""
        return cls(max(1, min(page, cls(1, count).pages)), count)

    @property
    def pages(self) -> int:
        return -(-self.count // PER_PAGE)

    @property
    def rows(self) -> slice:
        return slice((self.page - 1) * PER_PAGE, self.page * PER_PAGE)


Asking = Annotated[Context, Depends(Context.of)]
