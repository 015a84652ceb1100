"""The page beside a real lab."""

import time

import pytest
from playwright.sync_api import expect

import stoplab
from stoplab.common.errors import StoplabError
from stoplab.emulation.teardown import down

pytestmark = pytest.mark.docker
PATIENCE = 90_000  # milliseconds


def test_the_page_follows_an_attack_and_a_stop_and_changes_nothing(visit, serve, lab):
    # This policy would stop at once, if the dashboard acted on it.
    page = visit(serve(lab=lab.name, model="three-channels", policies=["any-alert"]))
    expect(page.locator("#network .host", has_text=next(iter(lab.lab.hosts))).first).to_be_visible(timeout=PATIENCE)
    expect(page.locator("#truth")).to_contain_text("no intrusion")
    expect(page.locator("#scores")).to_contain_text("any-alert", timeout=PATIENCE)
    with lab.attack("novice", repeats=True):
        expect(page.locator("#truth")).to_contain_text("⚠ intrusion", timeout=PATIENCE)
        expect(page.locator("#alerts td").first).to_be_visible(timeout=PATIENCE)
        expect(page.locator(".host.compromised").first).to_be_visible(timeout=PATIENCE)
        assert page.locator(".host.compromised text").first.text_content()[2:] in lab.state().latest.compromised
        assert lab.state().stops == ()
        lab.apply("revoke")
        expect(page.locator("#stops .in-force")).to_have_text(["✓ revoke"], timeout=PATIENCE)

    page.keyboard.press("i")
    lab.reset()
    expect(page.locator("#episodes")).to_have_text("of 2", timeout=PATIENCE)
    expect(page.locator("#truth")).to_contain_text("⚠ intrusion")
    page.click("#follow")
    expect(page.locator("#episode")).to_have_value("2")
    expect(page.locator(".host.compromised")).to_have_count(0)


def test_a_lab_that_goes_away_shows_as_that_and_its_steps_stay(visit, serve):
    with stoplab.launch("small", name="fleeting"):
        client = serve()
        page = visit(client)
        page.select_option("#source", "lab:fleeting", timeout=PATIENCE)
        expect(page.locator("#alerts td").first).to_be_visible(timeout=PATIENCE)
        down("fleeting")
        expect(page.locator("#notices")).to_contain_text("'fleeting' has gone away", timeout=PATIENCE)
        page.reload()
        expect(page.locator("#notices")).to_contain_text("has gone away", timeout=PATIENCE)
        assert client.ask("episode", source="lab:fleeting")["rows"] > 0


def test_a_lab_comes_up_again_under_a_dashboard_that_follows_it(serve, cli):
    """The dashboard calls the new hub from its first moment, before the hub has its routes to the agents."""

    def episodes_seen(number):
        deadline = time.monotonic() + PATIENCE / 1000
        while (seen := client.ask("episode", source="lab:again"))["episode"] < number or not seen["rows"]:
            assert time.monotonic() < deadline
            time.sleep(0.1)
        return seen["episode"]

    try:
        cli.json("up", "--name", "again")
        client = serve(lab="again")
        number = episodes_seen(1)
        for _ in range(2):
            cli.json("down", "--name", "again")
            cli.json("up", "--name", "again")
            number = episodes_seen(number + 1)
        assert cli.json("status", "--name", "again")["labs"][0]["ready"]
    finally:
        down("again")


def test_a_lab_that_is_not_running_is_a_mistake(serve):
    with pytest.raises(StoplabError, match="nowhere"):
        serve(lab="nowhere")
