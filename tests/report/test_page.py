"""The report, as headless Chromium shows it."""

import os
import re
import shlex
import shutil
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright
from samples import GAP, counts, random_rows, rows

import fairsect
from fairsect.cli import main
from fairsect.cli.demo import DATA
from fairsect.render import html
from fairsect.render.blocks import Appendix, Chart, Fold, Heading, Paragraph, Span

pytestmark = pytest.mark.xdist_group("browser")

AXE = Path(__file__).parents[2] / ".axe" / "node_modules" / "axe-core" / "axe.min.js"
AWKWARD = [
    "<script>alert(1)</script>",
    "$x_1$",
    '"><img src=//a>',
    "{{ 7 * 7 }} &amp;",
    "非常に長い名前" * 9,
    "مجموعة",
    "w" * 300,
]
RULE = {"metric": "tpr", "meta": GAP, "at_most": 0.1, "rationale": "<b>Everyone</b> counts."}


def awkward():
    keys = [(name, other) for name in AWKWARD for other in ("$\\frac{", "_b")]
    frame = counts(keys[:-1], np.arange(13) * 60 + 100, [1000] * 13, ["<i>g", "$h$"])
    frame = frame.rename(columns={"p": "<u>p"}).assign(
        **{"$q^$": lambda f: f.index % 3 == 0, "y": 1}
    )
    return frame, {
        "sensitive": ["<i>g", "$h$"],
        "prediction": ["<u>p", "$q^$"],
        "count": "n",
        "label": "y",
    }


def many():
    selected = np.random.default_rng(0).binomial(200, np.linspace(0.2, 0.6, 500))
    frame = counts(
        [(f"region {i // 20}", f"job {i % 20}") for i in range(500)], selected, [200] * 500
    )
    return fairsect.audit(frame, sensitive=["sex", "race"], prediction="p", count="n")


def small(text, **options):
    return fairsect.audit(
        rows(text), **{"sensitive": "g", "label": "y", "prediction": "p"} | options
    )


def of_random_rows(**options):
    return fairsect.audit(random_rows(0), **{"sensitive": ["sex", "race"], "label": "y"} | options)


def awkward_hiring():
    frame = awkward()[0].assign(job=lambda f: np.where(f.index % 4 < 2, AWKWARD[0], AWKWARD[-1]))
    columns = {"sex": "$h$", "race": "<i>g", "stage": ["<u>p", "$q^$"], "count": "n", "job": "job"}
    return fairsect.hiring_audit(frame, **columns, auditor=AWKWARD[2], data_source=AWKWARD[-1])


REPORTS = {
    "hiring summary": awkward_hiring,
    "hiring findings": lambda: SimpleNamespace(to_html=awkward_hiring().to_findings),
    "two subgroups": lambda: small("a: 11 10 00; b: 10 01"),
    "one subgroup": lambda: small("a: 11 00"),
    "nobody selected": lambda: small("a: 10; b: 00", uncertainty="none"),
    "500 subgroups": many,
    "a billion people": lambda: fairsect.audit(
        counts("ab", [123456789, 234567890], [500000000] * 2, "g"),
        sensitive="g",
        prediction="p",
        count="n",
        meta=GAP,
        uncertainty="exact",
    ),
    "awkward": lambda: fairsect.audit(awkward()[0], metric="tpr", **awkward()[1]),
    "awkward search": lambda: fairsect.search(awkward()[0], **awkward()[1]),
    "awkward check": lambda: fairsect.check(awkward()[0], awkward()[1] | {"rule": [RULE]}),
    "empty search": lambda: fairsect.search(rows("a: 11; b: 11"), sensitive="g", prediction="p"),
    "classes": lambda: of_random_rows(
        prediction="p", multiclass=True, metric="selection_rate", weight="w"
    ),
    "means": lambda: of_random_rows(score=["s", "w"], metric=["mse", "auc"], meta=GAP),
    "scores": lambda: of_random_rows(score="s", count="n", every_cutoff=True, meta=GAP),
    "many models": lambda: of_random_rows(
        sensitive="sex", score="s", threshold=np.arange(1, 10) / 10, metric="ppv", meta=GAP
    ),
}


@cache
def page_of(name):
    return REPORTS[name]().to_html()


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if not chromium and not os.environ.get("CI"):
        pytest.skip("chromium is not on PATH")
    quiet = [
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-quic",
        "--disable-sync",
    ]
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=chromium, args=quiet)
        # One context for all the pages, since each would start processes of its own.
        yield launched.new_context(viewport={"width": 390, "height": 800})
        launched.close()


SMALL_TEXT = """[...document.querySelectorAll('svg text, td, td *, th, th *, .soft')].filter(each =>
    parseFloat(getComputedStyle(each).fontSize) * (each.ownerSVGElement?.getScreenCTM().a ?? 1) < 12
).map(each => each.textContent)"""
# WCAG asks 24 pixels of any target, and 44 at its highest level, but not of a link in a sentence.
SMALL_TARGETS = """[...document.querySelectorAll('a, summary, label, input')].filter(each =>
    each.getBoundingClientRect().height < (each.matches('a, input') ? 24 : 44)
).map(each => each.outerHTML)"""


def opened(browser, path):
    """The page on a phone with everything unfolded, once it has passed the usual checks."""
    page, trouble = browser.new_page(), []
    page.on("console", lambda message: trouble.append(message.text))
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("request", lambda request: request.url == path.as_uri() or trouble.append(request.url))
    page.route(re.compile("^(?!file:)"), lambda route: route.abort())
    page.goto(path.as_uri())
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    assert trouble == []
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert page.locator("script, img, u, main i:not(dd i, h2 + p i)").count() == 0
    clipped = """[...document.querySelectorAll('svg text')].filter(text => {
        const own = text.getBoundingClientRect();
        const chart = text.closest('svg').getBoundingClientRect();
        return own.left < chart.left - 1 || own.right > chart.right + 1
            || own.top < chart.top - 1 || own.bottom > chart.bottom + 1;
    }).map(text => text.textContent)"""
    assert page.evaluate(clipped) == []
    assert page.evaluate(SMALL_TEXT) == page.evaluate(SMALL_TARGETS) == []
    assert page.locator("svg:not([role=img][aria-label*=' '])").count() == 0
    return page


@pytest.mark.parametrize("name", REPORTS)
def test_every_kind_of_report(browser, tmp_path, name):
    (tmp_path / "report.html").write_text(page_of(name), "utf-8")
    page = opened(browser, tmp_path / "report.html")
    words = page.inner_text("body")
    assert "Method and data" in words
    assert not re.search(r"\b(None|nan)\b", words)
    if "awkward" in name:
        assert all(each in words for each in AWKWARD[:2])
        assert "$x_1$" in " ".join(page.locator("svg text").all_text_contents())
    if "hiring" in name:
        assert all(each in words for each in AWKWARD)
    if name == "awkward check":
        assert "Rationale: <b>Everyone</b> counts." in words
        assert all(each in words for each in AWKWARD)
    page.close()


def assert_short(page):
    """The answer is on a laptop's first screen, and the summary prints on four sheets."""
    page.set_viewport_size({"width": 1280, "height": 800})
    assert page.get_by_text("Next:").first.bounding_box()["y"] < 750
    assert 1 <= len(re.findall(rb"/Type /Page\b", page.pdf(format="A4"))) <= 4


def test_the_demo_of_seven_models(browser, tmp_path, monkeypatch):
    # Its appendix takes nearly all the time, and is not printed.
    monkeypatch.setattr(Appendix, "parts", [(Heading("The rest"), [])])
    path = tmp_path / "adult.html"
    assert main(["demo", "adult", "--html", str(path)]) == 0
    assert_short(opened(browser, path))


def test_the_demo(browser, tmp_path, capsys, monkeypatch):
    path = tmp_path / "demo.html"
    assert main(["demo", "--html", str(path)]) == 0
    assert capsys.readouterr().out.endswith(f"The report is in {path}\n")
    assert path.stat().st_size < 1e6
    page = opened(browser, path)
    # One fewer than in the terminal, since the overall rate here is without the 17 withheld.
    assert "223 more defendants" in page.locator(".card").first.inner_text()
    assert page.locator("main > h2").all_inner_texts() == [
        *("The subgroups that matter", "The scores", "Method and data")
    ]
    assert_short(page)
    again = tmp_path / "again.html"
    monkeypatch.chdir(DATA)
    assert main([*shlex.split(page.inner_text("pre"))[1:], "--html", str(again)]) == 0
    assert again.read_bytes() == path.read_bytes()


def of_few_subgroups(run, **options):
    """Small pages, since axe-core's time goes with their length."""
    frame = counts([("F", "A"), ("F", "B"), ("M", "A"), ("M", "B")], [40, 300, 280, 310], [600] * 4)
    frame = frame.assign(y=1, q=frame.index % 3 == 0)
    frame = pd.concat([frame.assign(c="north"), frame.assign(c="south")])
    reading = {"sensitive": ["sex", "race"], "prediction": "p", "label": "y", "count": "n"}
    if run is fairsect.explain:
        parts = np.random.default_rng(0).normal(size=(60, 2)) + np.repeat([[0], [1]], 30, axis=0)
        return run(parts, sensitive_features=list("F" * 30 + "M" * 30))
    if run is fairsect.hiring_audit:
        return run(frame, sex="sex", race="race", prediction="p", count="n")
    if run is fairsect.check:
        return run(frame, reading | {"rule": [RULE]})
    return run(frame, **reading | {"metric": "tpr"} | options)


@pytest.mark.parametrize(
    ("run", "options"),
    [
        (fairsect.audit, {"meta": GAP}),
        (fairsect.audit, {"prediction": ["p", "q"], "meta": GAP}),
        (fairsect.audit, {"control": "c", "meta": GAP, "sensitive": "sex"}),
        (fairsect.check, {}),
        (fairsect.search, {}),
        (fairsect.explain, {}),
        (fairsect.hiring_audit, {}),
    ],
    ids=["audit", "models", "like for like", "check", "search", "explanation", "hiring"],
)
def test_axe_core_finds_nothing(browser, tmp_path, run, options):
    if not AXE.exists() and not os.environ.get("CI"):
        pytest.skip("axe-core is not installed: `make test` fetches it with npm")
    of_few_subgroups(run, **options).to_html(tmp_path / "report.html")
    page = opened(browser, tmp_path / "report.html")
    page.evaluate(AXE.read_text("utf-8") + "; null")
    found = page.evaluate("""axe.run({
        rules: {'target-size': {enabled: true}}, resultTypes: ['violations'], preload: false
    }).then(all => ({
        passed: all.passes.map(rule => rule.id),
        broken: all.violations.map(rule => [rule.id, rule.nodes[0].html]),
    }))""")
    assert found["broken"] == []
    charts = ["svg-img-alt"] * (run is not fairsect.hiring_audit)
    assert {"color-contrast", "heading-order", *charts} <= set(found["passed"])
    page.close()


def test_the_summary_is_printed_whole_and_the_appendix_on_request(browser):
    appendix = Appendix([Heading("Tables", anchor="t"), Fold("Every row", [Paragraph("the rest")])])
    folded = Fold("More", [Paragraph("folded away")])
    markup = html.render_page("Title", "", [Paragraph(Span("see", link="t")), folded, appendix])
    # What a closed <details> holds is printed by few browsers.
    assert not re.search(r"</summary>(?!\s*</details>)|details-content", markup)
    page = browser.new_page()
    page.set_content(markup)

    def shown(media):
        page.emulate_media(media=media)
        parts = ("folded away", "Every row", "the rest", "The appendix is not printed: Tables")
        return [part in page.inner_text("main") for part in parts]

    assert shown("print") == [True, False, False, True]
    assert shown("screen") == [False, False, False, False]
    page.get_by_role("link").click()
    assert shown("screen") == [False, True, False, False]
    page.get_by_label("Print the appendix too").check()
    assert shown("print") == [True, True, True, False]
    page.close()


def test_figures_stay_to_the_right_of_a_right_to_left_name(browser):
    words = "مجموعة / 25 (70.0%)"
    chart = Chart(lambda ax: ax.text(0, 0.5, words), "")
    page = browser.new_page()
    page.set_content(html.render_page("Title", "", [Paragraph(words), chart]))
    in_order = """element => {
        const walk = document.createTreeWalker(element, NodeFilter.SHOW_TEXT), lefts = [];
        while (walk.nextNode()) for (const found of walk.currentNode.data.matchAll(/م|25|70/g)) {
            const range = new Range();
            range.setStart(walk.currentNode, found.index);
            range.setEnd(walk.currentNode, found.index + 1);
            lefts.push(range.getBoundingClientRect().left);
        }
        return lefts[0] < lefts.at(-2) && lefts.at(-2) < lefts.at(-1);
    }"""
    for selector in ("main p", "svg text:has-text('25')"):
        assert page.locator(selector).last.evaluate(in_order)
    page.close()
