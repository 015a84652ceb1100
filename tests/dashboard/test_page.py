"""The page in headless Chromium, used as a person uses it."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from stoplab.defender.problem.model_file import load_model
from stoplab.defender.solver.dynamic_programming import solve
from stoplab.traces.files import write_trace
from stoplab.traces.trace import Trace

expect.set_options(timeout=20_000)


def at_step(page, step):
    expect(page.locator("#step-title")).to_have_text(f"Step {step:,}")


def test_keys_and_buttons_move_through_an_episode(visit, simulator):
    episode = simulator.ask("episode")
    start, stops = episode["intrusion_start"], episode["runs"][0]["stops"]
    page = visit(simulator)
    at_step(page, stops[0])
    expect(page.locator(".badge")).to_have_text("Stop 1 of 3")
    moves = [("s", stops[1]), ("Shift+S", stops[0]), ("i", start), ("ArrowLeft", start - 1), ("End", stops[-1])]
    for key, step in [*moves, ("Home", 0), ("ArrowLeft", 0), ("Shift+ArrowRight", 10)]:
        page.keyboard.press(key)
        at_step(page, step)
    for button, step in [("forward", 11), ("back", 10), ("next-stop", stops[0]), ("to-intrusion", start)]:
        page.click(f"#{button}")
        at_step(page, step)
    counts = simulator.ask("step", row=start)["counts"]
    expect(page.locator("#why td:nth-child(2)")).to_have_text([*map(str, counts), ""])
    page.keyboard.press("Space")
    at_step(page, stops[-1])
    expect(page.locator("#play")).to_have_text("Play")


def test_pause_holds_the_step(visit, simulator):
    page = visit(simulator)
    page.keyboard.press("Home")
    page.keyboard.press("Space")
    expect(page.locator("#position")).not_to_contain_text("step 0 ")
    page.keyboard.press("Space")
    held = page.inner_text("#position")
    page.wait_for_timeout(400)
    assert page.inner_text("#position") == held


def test_dragging_a_threshold_changes_the_episode_and_the_scores(visit, simulator):
    page = visit(simulator)
    handle = page.get_by_role("slider", name="Threshold of stop 1")
    handle.locator("rect").hover()
    box = handle.locator("rect").bounding_box()
    page.mouse.down()
    page.mouse.move(box["x"], box["y"] + 400, steps=4)
    page.mouse.up()
    expect(handle).to_have_attribute("aria-valuenow", "0")
    expect(page.locator("#outcomes")).to_contain_text("your thresholds:3 stops · 1 false")
    expect(page.locator("#scores tbody tr").first).to_contain_text("100.0%")
    handle.press("ArrowUp")
    expect(handle).to_have_attribute("aria-valuenow", "0.01")
    page.click("#reset")
    expect(page.locator("#scores tbody tr")).to_have_text([re.compile("optimal")])


def test_a_changed_model_is_solved_and_an_impossible_one_explained(visit, simulator):
    page = visit(simulator)
    page.select_option("#source", "simulator:three-stops")
    page.fill("[name=stops]", "1")
    threshold = f"{solve(load_model('one-stop')).thresholds[0]:.3f}"
    expect(page.locator(".handle text")).to_have_text([f"↕ stop 1: {threshold}"])
    expect(page.locator("#values")).to_contain_text(f"stop from {threshold}")
    page.fill("[name=intrusion]", "5")
    expect(page.locator("#problem")).to_contain_text("stopping never pays")
    page.click("#reset")
    expect(page.locator("#problem")).to_be_hidden()
    expect(page.locator(".handle")).to_have_count(3)


def test_a_reload_keeps_the_place(visit, simulator):
    page = visit(simulator)
    page.select_option("#rival", "shiryaev")
    page.fill("[name=p]", "0.02")
    page.fill("#episode", "4")
    page.wait_for_selector("body[aria-busy=false]")
    page.fill("#scrub", "2")
    at_step(page, 2)
    verdicts = page.inner_text("#verdicts")
    page.reload()
    at_step(page, 2)
    expect(page.locator("#verdicts")).to_have_text(verdicts, use_inner_text=True)
    assert [page.input_value(field) for field in ("#rival", "[name=p]", "#episode")] == ["shiryaev", "0.02", "4"]


def test_a_lab_trace_shows_alerts_and_hosts_as_text(visit, serve, lab_trace, markup):
    page = visit(serve(lab_trace, model="three-channels"))
    page.keyboard.press("i")
    expect(page.locator("#alerts")).to_contain_text(markup)
    expect(page.locator("#action")).to_have_text(f"Attacker: {markup}")
    expect(page.locator(".host.compromised")).to_have_count(0)
    page.keyboard.press("ArrowRight")
    expect(page.locator(".host.compromised text")).to_have_text("✖ web")
    page.keyboard.press("n")
    expect(page.locator("#episode")).to_have_value("2")
    page.keyboard.press("End")
    expect(page.locator("#stops .in-force")).to_have_text(["✓ revoke", "✓ blacklist"])
    assert page.locator("main img").count() == 0


def test_a_long_trace_keeps_its_one_spike_and_zooms(visit, serve, tmp_path):
    steps = np.arange(100_000)
    counts = np.where(steps == 77_777, 999, 1)[:, None]
    write_trace(Trace(steps * 0, steps, steps * 0 - 1, ("alerts",), counts), tmp_path / "long.csv")
    page = visit(serve(tmp_path / "long.csv"))
    expect(page.locator("#timeline")).to_contain_text("999")
    expect(page.locator("#what-if")).to_be_hidden()
    page.keyboard.press("+")
    expect(page.locator("#timeline")).not_to_contain_text("999")
    page.fill("#scrub", "77777")
    expect(page.locator("#timeline .reading")).to_have_text("999")


CONTRAST = """() => {
  const luminance = (name) => {
    document.body.style.outlineColor = `var(--${name})`;
    const parts = getComputedStyle(document.body).outlineColor.match(/\\d+/g);
    const [r, g, b] = parts.map((c) => ((c / 255 + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  return ["ink", "soft", "ours", "rival", "danger"].map((name) => luminance(name) / luminance("card"));
}"""


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_it_is_legible_at_laptop_width(visit, simulator, scheme):
    page = visit(simulator)
    page.emulate_media(color_scheme=scheme)
    ratios = np.array(page.evaluate(CONTRAST))
    assert (ratios if scheme == "dark" else 1 / ratios).min() >= 4.5  # WCAG's level AA for text
    assert page.evaluate("document.documentElement.scrollWidth") <= 1280
    page.click("#theme")
    assert (np.array(page.evaluate(CONTRAST)) > 1).all() == (scheme == "light")
