"""The HTML report in a real browser: Chromium, found on PATH."""

from pathlib import Path

import pytest
from msgspec.structs import replace
from support.browser import chromium, needs_chromium
from support.commands import gpuleak, wait_for
from support.recorded import RECORDED, hostile_sample
from support.synthetic import GIB, ring_trace, sometimes
from test_presentation import (
    ADVICE,
    POOL_LABELS,
    RANK_0,
    device,
    eight_leaks,
    failure,
    finding,
    run,
)

from gpuleak import get_include
from gpuleak.diagnosis.diagnose import diagnose
from gpuleak.diagnosis.model import Diagnosis, Link
from gpuleak.reports.html import write_html
from gpuleak.trace.reader import read_trace
from gpuleak.trace.writer import write_trace

pytestmark = [needs_chromium, pytest.mark.slow]
LAPTOP = {"viewport": {"width": 1366, "height": 768}}
PHONE = {"viewport": {"width": 390, "height": 700}, "is_mobile": True, "has_touch": True}
WIDTH = "chart.layout.xaxis.range[1] - chart.layout.xaxis.range[0]"


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def show(browser):
    contexts, problems = [], []

    def open_report(source, screen=LAPTOP):
        """Of a diagnosis, or of a trace's path."""
        if isinstance(source, Diagnosis):
            with open("report.html", "w", encoding="utf-8") as file:
                write_html(source, file)
        else:
            assert gpuleak("report", source, "-o", "report.html").returncode == 0
        contexts.append(browser.new_context(offline=True, **screen))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda message: message.type == "error" and problems.append(message))
        page.on("request", lambda each: each.url.startswith("http") and problems.append(each))
        page.goto(Path("report.html").resolve().as_uri())
        return page

    yield open_report
    for context in contexts:
        context.close()
    assert problems == []


def chart(page, expression):
    return page.evaluate(f"(chart => {expression})(document.getElementById('timeline'))")


def wait_until(page, expression):
    """The page's policy forbids the eval that Playwright's own wait needs."""
    wait_for(lambda: chart(page, expression))


def recorded(name):
    return diagnose(read_trace(RECORDED / f"{name}.json.gz"))


def test_page_works_by_keyboard_in_both_themes_and_shows_source_lines(programs, show):
    leak, other = programs.build("cases/stale_import"), programs.build("cases/descriptor_kept")
    gpuleak("run", "--simulate", "--source", "--", "sh", "-c", f"{leak} & {other}; wait")
    page = show("trace.json")
    assert "in 2 leaks" in page.inner_text("h1")
    assert page.inner_text("#simulated").startswith("SIMULATED")
    opacities = (
        "[1, 2].map(at => chart.data.find(e => e.name == `finding ${at}`).fillcolor.slice(-2))"
    )
    assert chart(page, opacities) == ["cc", "cc"]

    for key in ("Tab", "Enter", "Tab", "Enter"):
        page.keyboard.press(key)
    assert chart(page, opacities) == ["cc", "26"]
    assert page.locator("article ol code >> nth=0").inner_text().startswith("CHECK(")

    page.focus("#timeline")
    whole = chart(page, WIDTH)
    page.keyboard.press("+")
    assert chart(page, WIDTH) == pytest.approx(whole / 2)
    page.keyboard.press("0")
    assert chart(page, WIDTH) == pytest.approx(whole)

    background = "getComputedStyle(document.body).backgroundColor"
    light = page.evaluate(background), chart(page, "chart.layout.font.color")
    page.emulate_media(color_scheme="dark")
    wait_until(page, f"chart.layout.font.color != '{light[1]}'")
    assert page.evaluate(background) != light[0]


def test_pools_live_memory_is_drawn_under_its_reserve(programs, trace, show):
    page = show(trace(programs.build("cases/own_pool", f"-I{get_include()}")).path)
    peaks = "document.getElementById('pools').data.map(e => [e.name, Math.max(...e.y)])"
    assert dict(page.evaluate(peaks)) == {"live": pytest.approx(160, abs=40), "reserved": 320}
    assert "live in Arena's pool" in page.inner_text("#pools-legend")
    assert show(eight_leaks()).is_hidden("#pools")


def test_text_from_the_trace_makes_no_element(show):
    page = show(hostile_sample())
    assert "<img src=x" in page.inner_text("#findings")
    assert "<img src=x" in page.inner_text("#legend")
    page.hover("#timeline")
    wait_until(page, "chart.querySelector('.hoverlayer text') !== null")
    assert page.locator("main img, main a, main script").count() == 0


def test_thousand_ranks_fold_into_a_small_page(show, tmp_path):
    write_trace(ring_trace(tmp_path, 0, 8, sometimes(0), ranks=1000), tmp_path / "trace.json")
    page = show("trace.json")
    assert "ranks 0-999" in page.inner_text("#findings")
    assert page.inner_text("#link-table caption") == "The largest 10 of 1000"
    assert page.locator("*").count() < 3000


@pytest.mark.parametrize(
    ("name", "setting"),
    [
        ("openmpi4-out-of-memory", "--mca rcache_rgpusm_leave_pinned 0"),
        ("test_growing_list[default]", "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True"),
    ],
)
def test_remedy_is_on_a_laptops_first_screen_and_is_copied_alone(show, name, setting):
    page = show(recorded(name))
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    box = page.locator(".setting >> nth=0").bounding_box()
    # The browser's own bars take some of the 768.
    assert box["y"] + box["height"] < 600
    page.click("text=Copy >> nth=0")
    page.wait_for_selector("text=Copied")
    assert page.evaluate("navigator.clipboard.readText()") == setting


def test_setting_that_may_not_help_is_no_fix_on_the_page(show):
    labels = show(run(finding("a", labels=POOL_LABELS))).locator("article dt").all_inner_texts()
    assert ("Try" in labels, "Fix" in labels) == (True, False)


def test_healthy_page_has_advice_only_in_a_fold(show):
    page = show(run(finding("a", "bounded"), finding("b", "bounded")))
    assert page.inner_text("h1").startswith("NO LEAK")
    assert not ADVICE.search(page.inner_text("main"))
    page.click("#bounded-fold > summary")
    assert "CACHE=n" in page.inner_text("main")


def test_total_leads_and_the_legend_names_each_leak(show):
    page = show(eight_leaks())
    assert "6.1 GiB of device memory in 8 leaks" in page.inner_text("h1")
    legend = page.locator("#legend li").all_inner_texts()
    assert [f"step_{at} app.c:7" in legend[at] for at in range(8)] == [True] * 8


def test_failure_that_no_finding_explains_is_told_and_plotted_with_the_capacity(show):
    page = show(run(failed_allocations=(failure(),), exit_status=1))
    assert "The job ran out of memory." in page.inner_text("h1")
    assert "cuMemAlloc of 9 GiB" in page.inner_text("#outlook")
    lines = {
        name: points for name, *points in chart(page, "chart.data.map(e => [e.name, e.x, e.y])")
    }
    assert lines["out of memory"][0][0] == 2.5
    assert lines["GPU capacity, 80 GiB in all"][1] == [79, 79]
    assert chart(page, "chart.layout.xaxis.range[1] > 2.5 && chart.layout.yaxis.range[1] > 79")


def displacing_earlier_entries():
    """A leak of 11 GiB, while 4 GiB from before an attach go."""
    sizes = {"new": (0, 5 * GIB, 11 * GIB), "earlier": (4 * GIB, GIB, 0)}
    return run(finding("new"), finding("earlier", "undecided"), devices=(device(sizes),))


@pytest.mark.parametrize("name", [None, "attach-ucx-rising"])
def test_drawn_stack_reaches_the_growth_of_what_is_held_and_no_higher(show, name):
    diagnosis = recorded(name) if name else displacing_earlier_entries()
    page = show(diagnosis)
    edges = chart(
        page, "chart.calcdata.filter(e => e[0].trace.stackgroup).map(e => e.map(p => p.y))"
    )
    unit_bytes = GIB if "GiB" in chart(page, "chart.layout.yaxis.title.text") else GIB >> 10
    device = diagnosis.devices[0]
    terms = zip(device.timeline, device.overhead_bytes or [0] * len(device.timeline), strict=True)
    held = [point.held_bytes + overhead for point, overhead in terms]
    tops = [max(column) * unit_bytes for column in zip(*edges, strict=True)]
    assert tops == pytest.approx([size - held[0] for size in held], abs=1)


def test_holder_is_not_shown_as_its_own_owner(show):
    own = Link(RANK_0, RANK_0, GIB)
    assert show(run(finding("a", links=(own,)))).is_hidden("#links-section")
    page = show(run(finding("a", links=(own, replace(own, owner=replace(RANK_0, rank=1))))))
    assert page.locator("#link-table td").all_inner_texts() == ["rank 0", "rank 1", "1,024 MiB"]


def test_keys_and_the_reset_button_work_after_a_mouse_zoom(show):
    page = show(eight_leaks())
    whole, box = chart(page, WIDTH), page.locator("#timeline").bounding_box()
    page.mouse.move(box["x"] + 200, box["y"] + 100)
    page.mouse.down()
    page.mouse.move(box["x"] + 400, box["y"] + 180, steps=5)
    page.mouse.up()
    wait_until(page, f"{WIDTH} < {whole / 2}")
    zoomed = chart(page, WIDTH)
    page.keyboard.press("+")
    assert chart(page, WIDTH) == pytest.approx(zoomed / 2)
    page.click("text=Reset")
    assert chart(page, WIDTH) == pytest.approx(whole)
    assert chart(page, "chart.layout.yaxis.autorange")


def test_swipe_over_the_chart_scrolls_a_phone_and_does_not_zoom(show):
    page = show(eight_leaks(), PHONE)
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    chart(page, "chart.scrollIntoView({block: 'end'})")
    whole, top = chart(page, WIDTH), page.evaluate("scrollY")
    box, session = page.locator("#timeline").bounding_box(), page.context.new_cdp_session(page)
    for step in range(12):
        point = {"x": box["x"] + 150 + 4 * step, "y": box["y"] + 200 - 15 * step}
        touch = {"type": "touchMove" if step else "touchStart", "touchPoints": [point]}
        session.send("Input.dispatchTouchEvent", touch)
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    wait_until(page, f"scrollY > {top + 50}")
    assert chart(page, WIDTH) == whole
    assert page.is_hidden("#keys")
