"""The audit of a model's score itself, apart from any one decision that is cut from it.

There are three analyses. Each is computed, then decided, then worded:

    analysis                        computed in   decided in        worded in
    calibration of probabilities    checks        findings          calibration_answer
    outcomes at the same points     points        findings          points_answer
    gaps at every cut-off           cutoffs       cutoff_findings   cutoff_answer

`results` holds their data, and `sections` and `charts` lay them out. In this folder, a "score" is a
model's output unless it is called a meta-metric's score.
"""
