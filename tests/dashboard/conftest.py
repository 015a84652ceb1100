import shutil
from contextlib import ExitStack

import numpy as np
import pytest
import requests
from playwright.sync_api import sync_playwright

from stoplab.dashboard.opening import serve_dashboard
from stoplab.traces.events import event_line, events_path
from stoplab.traces.files import write_trace
from stoplab.traces.trace import Trace

# Without these, Chromium calls its makers' servers.
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
MARKUP = '<img src=x onerror="document.title=1">'


class Client:
    """A running dashboard, asked over HTTP as its page asks it."""

    def __init__(self, url):
        self.url = url
        self.session = requests.Session()
        self.session.trust_env = False
        self.catalog = self.session.get(f"{url}api/catalog").json()

    def post(self, name, **question):
        return self.session.post(f"{self.url}api/{name}", json=self.catalog["opening"] | question)

    def ask(self, name, **question):
        response = self.post(name, **question)
        assert response.status_code == 200, response.text
        return response.json()

    def refusal(self, name, **question):
        response = self.post(name, **question)
        assert response.status_code == 400, response.text
        return response.text


@pytest.fixture
def serve():
    with ExitStack() as stack:
        yield lambda *traces, **options: Client(stack.enter_context(serve_dashboard(traces, **options)))


@pytest.fixture(scope="module")
def simulator():
    with serve_dashboard() as url:
        yield Client(url)


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    assert path, "These tests need Chromium on PATH. scripts/test.sh installs it."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=[*OFFLINE, "--disable-gpu", "--no-first-run"])


@pytest.fixture
def visit(browser):
    """Open a dashboard at laptop size. The test fails if the page raises an error or asks any other address."""
    page = browser.new_page(viewport={"width": 1280, "height": 720})
    page.set_default_timeout(30_000)
    faults, opened = [], []
    page.on("pageerror", faults.append)
    page.on("request", lambda request: request.url.startswith(tuple(opened)) or faults.append(request.url))

    def open_page(client):
        opened.append(client.url)
        page.goto(client.url)
        page.wait_for_selector("#verdicts .badge, .no-model #truth .chip")
        return page

    yield open_page
    page.close()
    assert not faults


@pytest.fixture(scope="session")
def markup():
    return MARKUP


@pytest.fixture(scope="session")
def lab_trace(tmp_path_factory):
    """Two episodes of 30 steps with an intrusion from step 20. A defender stopped the second in steps 22 and 24."""
    path = tmp_path_factory.mktemp("traces") / "lab.csv"
    step = np.tile(np.arange(30), 2)
    episode, attacked = np.repeat([0, 1], 30), step >= 20
    counts = np.where(attacked[:, None], [12, 25, 12], [1, 8, 3])
    counts[5, 2] = -1
    hosts = [{"name": "attacker", "role": "attacker", "segment": "outside"}]
    hosts += [{"name": name, "role": "host", "segment": "inside"} for name in ("web", MARKUP)]
    trace = Trace(
        episode,
        step,
        attacked.astype(int),
        ("severe", "warning", "logins"),
        counts,
        stops_taken=episode * np.searchsorted([22, 24], step),
        attacker_action=np.where(attacked, MARKUP, "").astype(object),
        provenance={"lab": "made-up", "topology": {"hosts": hosts}},
    )
    write_trace(trace, path)
    lines = [
        event_line(0, 20, "warning", 25, "odd user agent", "10.0.0.7"),
        event_line(0, 20, "severe", 4, MARKUP, "10.0.0.8"),
        event_line(0, 20, "severe", 8, MARKUP, "10.0.0.9"),
        event_line(0, 21, "attack", 1, "login web", compromised=["web"]),
        event_line(1, 22, "stop", 1, "revoke"),
        event_line(1, 24, "stop", 1, "blacklist"),
    ]
    events_path(path).write_text("".join(lines))
    return path
