"""The web application: its routes, its static files, and how a failure is told."""

from __future__ import annotations

from importlib.resources import files

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import PlainTextResponse, Response
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from colpo_core.errors import UserError
from colpo_core.review import case_routes, verdict_routes, visit_routes, workspace_routes
from colpo_core.review.catalog import NotFound
from colpo_core.review.guards import STATIC
from colpo_core.review.pages import Context, Hidden, Services


def create_app(services: Services) -> FastAPI:
    app = FastAPI(openapi_url=None)  # its documentation pages load scripts from other hosts
    app.state.services = services
    report_style = files("colpo_core.report").joinpath("templates/style.css").read_bytes()
    app.get(f"{STATIC}/report.css")(lambda: Response(report_style, media_type="text/css"))
    app.mount(STATIC, StaticFiles(packages=[("colpo_core.review", "static")]))
    for routes in (workspace_routes, verdict_routes, visit_routes, case_routes):
        app.include_router(routes.router)
    for kind in (UserError, OSError, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, _tell)
    return app


def _tell(request: Request, error: Exception) -> Response:
    """A page for someone who followed a link, and plain text for the page's script to show."""
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        status, message = 400, f'"{first["loc"][-1]}" is not valid. {first["msg"]}.'
    elif isinstance(error, HTTPException):
        status, message = error.status_code, "There is no such page."
    elif isinstance(error, OSError):
        status, message = 503, f"{error}. Check the disk or the connection, and try again."
    else:
        status, message = {NotFound: 404, Hidden: 403}.get(type(error), 400), str(error)  # type: ignore[arg-type]
    if "text/html" in request.headers.get("accept", ""):
        return Context.of(request).page("problem.html", status, message=message)
    return PlainTextResponse(message, status)
