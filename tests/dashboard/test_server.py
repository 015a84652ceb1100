import json
import signal
import subprocess
import sys
from urllib.parse import urlsplit

import pytest
import requests

from stoplab.common.errors import StoplabError

PATHS = ["", "main.js", "api/catalog"]


@pytest.mark.parametrize("path", PATHS)
def test_the_printed_address_opens_everything(simulator, path):
    response = simulator.session.get(simulator.url + path)
    assert response.status_code == 200
    assert "frame-ancestors 'none'" in response.headers["content-security-policy"]
    assert "access-control-allow-origin" not in response.headers


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("token", ["", "wrong/", "é/"])
def test_nothing_is_served_without_the_token(simulator, token, path):
    address = urlsplit(simulator.url)
    response = simulator.session.get(f"http://{address.netloc}/{token}{path}")
    assert response.status_code == 403
    assert address.path.strip("/") not in response.text


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "other.invalid"},
        {"Host": "127.0.0.1.other.invalid"},
        {"Origin": "http://other.invalid"},
        {"Origin": "http://127.0.0.1"},
        {"Origin": "null"},
    ],
)
def test_another_host_or_origin_is_refused_even_with_the_token(simulator, headers):
    assert simulator.session.get(f"{simulator.url}api/catalog", headers=headers).status_code == 403


def test_a_tunnel_to_another_port_works(simulator):
    headers = {"Host": "localhost:9000", "Origin": "http://localhost:9000"}
    assert simulator.session.get(f"{simulator.url}api/catalog", headers=headers).status_code == 200


def test_only_the_pages_own_files_are_served(simulator):
    assert simulator.session.get(f"{simulator.url}..%2fserver.py").status_code == 404


@pytest.mark.parametrize(
    ("question", "cause"),
    [
        ({"source": "trace:elsewhere.csv"}, "no source"),
        ({"policy": "py:json:JSONDecoder"}, "no policy"),
        ({"episode": -1}, "episode"),
        ({"thresholds": [0.5]}, "1 entries"),
        ({"thresholds": [0.5, 0.5, 2]}, "thresholds.2"),
        ({"policy": "any-alert", "thresholds": [0.5] * 3}, "no thresholds"),
        ({"changes": {"p": 1}}, "below 1"),
        ({"changes": {"p": 1e-8}}, "too long"),
        ({"changes": {"stops": 10**30}}, "from 1 to"),
        ({"changes": {"intrusion": 0}}, "never pays"),
    ],
)
@pytest.mark.parametrize("name", ["episode", "what-if"])
def test_a_bad_question_gets_its_cause(simulator, name, question, cause):
    assert cause in simulator.refusal(name, **question)


def test_a_huge_question_is_refused(simulator):
    assert simulator.post("episode", policy="x" * 100_000).status_code == 413


def test_a_taken_port_is_a_mistake(simulator, serve):
    with pytest.raises(StoplabError, match="Cannot listen"):
        serve(port=urlsplit(simulator.url).port)


def test_each_start_has_its_own_token(simulator, serve):
    assert urlsplit(serve().url).path != urlsplit(simulator.url).path


def test_the_command_prints_its_address_and_ends_cleanly(lab_trace):
    command = [sys.executable, "-m", "stoplab", "dashboard", lab_trace, "--model", "three-channels", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = json.loads(process.stdout.readline())["url"]
            assert urlsplit(url).hostname == "127.0.0.1"
            with requests.Session() as session:
                session.trust_env = False
                assert session.get(f"{url}api/catalog").json()["opening"]["source"] == f"trace:{lab_trace}"
        finally:
            process.send_signal(signal.SIGTERM)
        assert "Traceback" not in process.communicate()[1]
    assert process.returncode == 0


def test_the_command_refuses_a_missing_trace(cli, tmp_path):
    assert "gone.csv" in cli.refusal("dashboard", tmp_path / "gone.csv")
