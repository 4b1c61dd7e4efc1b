"""Helpers that read why a case has its verdict from its data, and not from its wording."""


def codes(case):
    """The codes of the case's obstacles."""
    return [obstacle.code for obstacle in case.obstacles]


def details(case):
    """The names and figures of the case's only obstacle."""
    [obstacle] = case.obstacles
    return obstacle.details
