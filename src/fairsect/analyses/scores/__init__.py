"""The audit of a model's score itself, apart from any one decision that is cut from it.

There are three analyses:

    analysis                        computed in   worded in
    calibration of probabilities    compute       calibration_answer
    outcomes at the same points     compute       calibration_answer
    gaps at every cut-off           cutoffs       cutoff_answer

`results` holds their data, `findings` decides what they show, and `sections` and `charts` lay them
out. In this folder, a "score" is a model's output unless it is called a meta-metric's score.
"""
