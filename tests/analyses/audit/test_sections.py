"""A section is built once, and every medium draws it."""

import pytest
from media import every_medium
from samples import GAP, counts

import fairsect
from fairsect.analyses.audit.sections import for_each_result, result_section
from fairsect.render import blocks, html, terminal
from fairsect.render.blocks import Chart, Paragraph, Span, TextRow, TextTable
from fairsect.render.outline import Outline, section

NAME = "<u>[bold]\x1b[2J{{ 7 * 7 }}"
EVERY_BLOCK = [
    blocks.Heading(NAME),
    Paragraph([NAME, Span(NAME, "flag"), Span(NAME, link="a")]),
    blocks.Bullets([NAME]),
    blocks.Definitions({NAME: NAME}),
    blocks.Verbatim(NAME),
    TextTable([NAME, NAME], [TextRow([NAME, NAME], NAME, Paragraph(NAME))]),
    blocks.Card(NAME, [Paragraph(NAME)]),
    blocks.Fold(NAME, [Paragraph(NAME)]),
    blocks.Appendix([Paragraph(NAME)]),
]


def test_a_new_section_is_in_every_medium(without_charts, monkeypatch):
    @section("The seed")
    def seed(audit, options):
        yield Paragraph(f"The seed is {audit.seed}.")

    @result_section("The sizes")
    def sizes(result, audit, options):
        rows = [TextRow([group.key["g"], str(group.people)]) for group in result.subgroups]
        yield TextTable(["who", "how many"], rows)

    monkeypatch.setattr(fairsect.Report, "_outline", Outline([for_each_result(sizes), seed]))
    frame = counts("ab", [20, 60], [100] * 2, "g")
    report = fairsect.audit(frame, sensitive="g", prediction="p", count="n", meta=GAP, seed=7)
    for words in every_medium(report):
        assert words.index("who how many a 100 b 100") < words.index("The seed is 7.")
    assert 'id="the-sizes"' in report.to_html()


def test_only_a_page_draws_charts():
    chart = Chart(lambda ax: ax.set_xlabel("an axis"), "a caption")
    some = [Paragraph("for all"), chart]
    page = html.render_page("", "", some)
    for words in ("an axis", "a caption"):
        assert words in page
        assert words not in html.render_fragment(some)
    assert terminal.render_text(some) == "for all\n"


@pytest.mark.parametrize("block", EVERY_BLOCK, ids=lambda block: type(block).__name__)
def test_text_stays_text(block):
    times = repr(block).count("<u>")
    assert terminal.render_text([block], width=200).count(r"<u>[bold]\x1b[2J{{ 7 * 7 }}") == times
    for markup in (html.render_page("", "", [block]), html.render_fragment([block])):
        assert markup.count(r"&lt;u&gt;[bold]\x1b[2J{{ 7 * 7 }}") == times


def test_every_kind_of_block_is_tried():
    assert {*map(type, EVERY_BLOCK), Chart} == set(blocks.Block.__subclasses__())
