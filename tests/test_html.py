"""The HTML report in a real browser: Chromium, found on PATH."""

from pathlib import Path

import pytest
from support.browser import chromium, needs_chromium
from support.commands import gpuleak
from support.recorded import hostile_sample
from support.synthetic import ring_trace, sometimes

from gpuleak.trace.writer import write_trace

pytestmark = needs_chromium


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def show(browser):
    context, problems = browser.new_context(offline=True), []

    def open_report(path):
        assert gpuleak("report", path, "-o", "report.html").returncode == 0
        page = context.new_page()
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda message: message.type == "error" and problems.append(message))
        page.on("request", lambda each: each.url.startswith("http") and problems.append(each))
        page.goto(Path("report.html").resolve().as_uri())
        return page

    yield open_report
    context.close()
    assert problems == []


def chart(page, expression):
    return page.evaluate(f"(chart => {expression})(document.getElementById('timeline'))")


def test_page_works_by_keyboard_in_both_themes_and_shows_source_lines(programs, show):
    leak, other = programs.build("cases/stale_import"), programs.build("cases/descriptor_kept")
    gpuleak("run", "--simulate", "--source", "--", "sh", "-c", f"{leak} & {other}; wait")
    page = show("trace.json")
    assert "320 MiB stranded" in page.inner_text("h1")
    assert "Simulated." in page.inner_text("#notices")
    opacities = "chart.data.slice(0, 2).map(area => area.fillcolor.slice(-2))"
    assert chart(page, opacities) == ["cc", "cc"]

    for key in ("Tab", "Tab"):
        page.keyboard.press(key)
    width = "chart.layout.xaxis.range[1] - chart.layout.xaxis.range[0]"
    whole = chart(page, width)
    page.keyboard.press("+")
    assert chart(page, width) == pytest.approx(whole / 2)
    page.keyboard.press("0")
    assert chart(page, width) == pytest.approx(whole)

    for key in ("Tab", "Enter", "Tab", "Enter"):
        page.keyboard.press(key)
    assert chart(page, opacities) == ["cc", "26"]
    assert (
        page.locator("article >> nth=0").locator("code >> nth=0").inner_text().startswith("CHECK(")
    )

    background = "getComputedStyle(document.body).backgroundColor"
    light = page.evaluate(background), chart(page, "chart.layout.font.color")
    page.emulate_media(color_scheme="dark")
    page.wait_for_timeout(200)
    assert page.evaluate(background) != light[0]
    assert chart(page, "chart.layout.font.color") != light[1]


def test_text_from_the_trace_makes_no_element(show):
    page = show(hostile_sample())
    assert "<img src=x" in page.inner_text("main")
    assert page.locator("main img, main a, main script").count() == 0


def test_thousand_ranks_fold_into_a_small_page(show, tmp_path):
    write_trace(ring_trace(tmp_path, 0, 8, sometimes(0), ranks=1000), tmp_path / "trace.json")
    page = show("trace.json")
    assert "ranks 0-999" in page.inner_text("#findings")
    assert page.inner_text("#link-table caption") == "The largest 10 of 1000"
    assert page.locator("*").count() < 3000
