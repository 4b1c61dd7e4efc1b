"""Utilities that every other package uses.

They cover errors, reason codes, subgroup keys, the levels of an attribute, text and dates, small
numerical helpers, JSON, atomic file writes and progress reports. This package imports nothing from
the rest of fairsect.
"""
