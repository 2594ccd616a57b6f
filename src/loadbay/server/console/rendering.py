"""Templates to responses. Every value is escaped, and a name that a template lacks is an error."""

from pathlib import Path

from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from loadbay.catalog import utc_now
from loadbay.definitions.expectations import write_size
from loadbay.server.console import wording

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
}
_TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).parent / "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=wording.shown,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.filters |= {
    "state_word": wording.state_word,
    "number": wording.number,
    "duration": wording.duration,
    "relative": wording.relative,
    "size": write_size,
}


def render(request: Request, caller: object, template: str, status: int = 200, **values: object) -> HTMLResponse:
    text = _TEMPLATES.get_template(template).render(caller=caller, path=request.url.path, now=utc_now(), **values)
    return HTMLResponse(text, status, _HEADERS)
