import pytest


@pytest.fixture
def without_charts(monkeypatch):
    """For tests of a page's words. Its charts take nearly all the time."""
    monkeypatch.setattr("fairsect.render.canvas.as_svg", lambda draw, name: "")
