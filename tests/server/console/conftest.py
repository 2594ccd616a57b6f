import shutil
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import sync_playwright

from tests.conftest import unavailable

FLAGS = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync"  # noqa: E501


@pytest.fixture(scope="package")
def browser():
    if (program := shutil.which("chromium")) is None:
        unavailable("chromium is not installed; `make servers` installs it")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=FLAGS.split())


@pytest.fixture
def page(browser):
    """Fails the test at a console error, or a request that leaves the server. `page.expected` lists errors to allow."""
    problems = []
    with browser.new_context(timezone_id="UTC", locale="en-GB", viewport={"width": 1280, "height": 800}) as context:
        context.route(lambda url: urlsplit(url).hostname != "127.0.0.1", lambda route: route.abort())
        page = context.new_page()
        page.set_default_timeout(20_000)
        page.expected, hosts = [], set()
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("request", lambda request: hosts.add(urlsplit(request.url).netloc))
        yield page
    assert [problem for problem in problems if not any(text in problem for text in page.expected)] == []
    assert len(hosts - {""}) <= 1, hosts


@pytest.fixture
def visit(page):
    """`visit(served, path, role)` signs in and opens the page."""

    def visit(served, path="/", role="operator"):
        page.request.post(
            f"{served.url}/sign-in", form={"login": role, "password": served.tokens[role]}, max_redirects=0
        )
        page.goto(served.url + path)
        return page

    return visit
