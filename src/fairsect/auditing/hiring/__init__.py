"""The hiring audit of New York City's Local Law 144, with the Uniform Guidelines' tests.

eeo_categories     each value's category of sex and of race or ethnicity, or that it is unknown
category_grid      the counts by job, sex and race or ethnicity
impact_tables      one table's rates, impact ratios and tests
across_jobs        one answer over all the jobs
blanks             whether the meaning of a blank result could change a reading
withheld_cells     the people whom the summary to publish leaves out
bias_audit         all the tables of all the assessments
"""
