"""The bias audit of New York City's Local Law 144, with the Uniform Guidelines' tests.

The law's rules (6 RCNY 5-300 to 5-303, called "the rule" here) ask for each category's selection
rate and impact ratio, in three tables: by sex, by race or ethnicity, and by both. The Uniform
Guidelines (29 CFR 1607.4) add the four-fifths rule and tests of significance.

`report.hiring_audit` is the entry point, and `options` declares its arguments. From an applicant
export to the public summary, the steps are:

1. Read the export (`reading`). `assessments` decides which statuses mean selected, and counts who
   was selected by each score, decision, class and stage.
2. Place the applicants in categories. `categories` matches the spellings of sex and race to the
   EEO-1 categories, and adds up the counts by job, sex and race.
3. Compute the tables (`compute`). `impact_tables` gives the ratios and tests of one table, overall
   and stratified by job. The outcome is a `results.HiringAudit`, which holds only data.
4. Protect small groups. `cell_suppression` chooses the cells to withhold, and `suppression` applies
   `hide_below` to every output.
5. Write for the auditor. `findings` decides the conclusion, `answer` words it, `sections` lays out
   the report, and `report` makes the frames and the workbook.
6. Write the summary that the employer publishes (`public_summary`), which has no verdict.

`phrases` holds the wording that steps 5 and 6 share.

Terms used throughout:

- assessment: one way of being selected, such as scoring above the median or passing a stage.
- category: one row of a table, such as Female, Asian, or Asian women.
- reference: the EEO-1 category with the highest rate. Impact ratios are relative to its rate.
- small: under 2% of the people assessed. The rule lets an auditor exclude such a category.
- tiny: small, or of fewer than 30 people. All other categories are called "larger".
- flagged: significantly below the reference by the customary test, which is uncorrected.
- clear gap: a gap that is significant after a Bonferroni correction for the whole audit.
"""
