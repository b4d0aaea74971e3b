"""The command that serves the review page."""

from typing import Any

import click

import colpo_core
from colpo_core.cli.common import command


@command(lambda link: f"Review at {link['url']}\nKeep the link to yourself. Ctrl-C stops the page.")
@click.option("--port", type=click.IntRange(0, 65535), help="Default: 8642, or any that is free if that one is taken.")
@click.option("--no-browser", is_flag=True, help="Print the link, and do not open it.")
@click.option("--blind", is_flag=True, help="Keep blind mode on, for a reader who must not see labels or answers.")
def review(no_browser: bool, **arguments: Any) -> dict[str, str]:
    """Look at cases and a model's errors in a browser, record verdicts, and try a visit."""
    server = colpo_core.start_review(browser=not no_browser, **arguments)
    click.get_current_context().call_on_close(server.wait)  # once the link has been printed
    return {"url": server.url}
