"""Templates to responses. Every value is escaped, and a name that a template lacks is an error."""

from datetime import datetime
from pathlib import Path
from urllib.parse import urlencode

from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from loadbay.catalog import utc_now
from loadbay.definitions.expectations import write_size
from loadbay.server.access import Caller
from loadbay.server.console import wording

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
    "excerpt": wording.excerpt,
    "moment": datetime.fromisoformat,
    "size": write_size,
}


def render(request: Request, caller: Caller | None, template: str, status: int = 200, **values: object) -> HTMLResponse:
    def link(**changes: object) -> str:
        """This page's address with other parameters. An empty one is left out."""
        query = urlencode({name: value for name, value in {**request.query_params, **changes}.items() if value})
        return f"?{query}" if query else request.url.path

    frame = {"caller": caller, "path": request.url.path, "now": utc_now(), "link": link}
    return HTMLResponse(_TEMPLATES.get_template(template).render(frame | values), status)
