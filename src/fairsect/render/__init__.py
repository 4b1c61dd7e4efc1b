"""A kit for writing reports. It knows nothing of any analysis's results.

blocks      headings, paragraphs, tables and cards, independent of the medium
answer      the `Answer` that opens a report, and helpers for its sentences
outline     how much a report says, and the order of its sections
notation    formats for numbers, subgroups and lists
terminal, markdown, html
            the three renderers, which turn blocks into text
canvas      what the Matplotlib charts share
exports, spreadsheet
            a report's figures as columns, CSV, a flat dict or a workbook
"""
