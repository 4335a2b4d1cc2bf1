"""Render the console's pages. Templates escape everything, and a browser runs no script but ours."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import jinja2
from fastapi.responses import HTMLResponse

from schemas.verdict import Verdict

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; form-action 'self'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_REASONS = {
    "score:OFFENSIVE": "The model finds it offensive",
    "score:HATE": "The model finds it hateful",
    "unreadable": "It is in a script that the model can't read",
    "too_long": "It is too long for the model",
    "deleted": "It was deleted",
}


def _pieces(verdict: Verdict) -> Iterator[tuple[str, bool]]:
    """Its text in order, and whether each piece is marked."""
    text, done = verdict.text or "", 0
    for span in verdict.spans:
        yield text[done : span.start], False
        yield text[span.start : span.end], True
        done = span.end
    yield text[done:], False


def _reason(reason: str) -> str:
    rule, _, entry = reason.partition(":")
    return f"“{entry}” is on the block list" if rule == "block_list" else _REASONS.get(reason, reason)


def _agreement(verdict: Verdict) -> str | None:
    """The button that confirms a verdict. A label alone would lift a flag that the model did not raise."""
    if any(reason.startswith("block_list:") for reason in verdict.reasons) and verdict.label == "CLEAN":
        return "block"
    model_cannot_say = "too_long" in verdict.reasons or (verdict.flagged and verdict.label == "CLEAN")
    return None if model_cannot_say else verdict.label


def _moment(moment: datetime) -> str:
    return f"{moment.day} {moment:%b %Y, %H:%M} UTC"


_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    auto_reload=False,
)
_TEMPLATES.filters.update(
    pieces=_pieces,
    agreement=_agreement,
    reason=_reason,
    moment=_moment,
    number="{:,}".format,
    percent="{:.0%}".format,
)


def page(template: str, status: int = 200, **values: Any) -> HTMLResponse:
    content = _TEMPLATES.get_template(f"{template}.html").render(
        {"page": template, "moderator": None, **values}
    )
    return HTMLResponse(content, status, _HEADERS)
