"""Helpers that read what a report says, as text with its line breaks and markup removed."""

import html
import re


def words_of(markup):
    """The visible text of some HTML."""
    return " ".join(html.unescape(re.sub(r"(?s)<style.*?</style>|<[^>]*>", " ", markup)).split())


def brief(report):
    """The default output in a terminal."""
    return " ".join(report.to_text().split())


def in_full(report):
    """The output of --all."""
    return " ".join(report.to_text(all=True).split())


def every_medium(report):
    """The full text, the page and the notebook's output."""
    return in_full(report), words_of(report.to_html()), words_of(report._repr_html_())


def cards(page):
    """Each card's tone, its headline, and all its words."""
    matches = re.findall(r'(?s)<div class="card ?(\w*)">(.*?)</div>', page)
    return [
        (tone, words_of("".join(re.findall(r"<h\d>.*</h\d>", body))), words_of(body))
        for tone, body in matches
    ]


def first_screen(report):
    """The head of the report's page, and its cards."""
    page = report.to_html()
    head = re.search("(?s)<h1.*?</p>", page)[0]
    return " ".join([words_of(head), *(words for _, _, words in cards(page))])


def in_order(text, *parts):
    """Whether the text has these names and figures in this order, close together.

    It lets a test require the facts of a sentence without fixing the words between them.
    """
    whole = (rf"(?<!\w)(?<!\d[.,]){re.escape(part)}(?!\w|[.,]\d)" for part in parts)
    return re.search(".{0,60}?".join(whole), text) is not None
