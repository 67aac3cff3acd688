"""Holding rows out, and what is measured on them.

- *Cluster*: rows whose errors may be alike, because they are of one group, or copies, or close in
  time.
- *Score*: in conformal prediction, how badly a held-out row was predicted.

`holdout` splits the rows and `stopping` does early stopping. `calibration` makes prediction sets
and intervals, from `conformal` and `residual_scale`. `row_records` recognises training rows later.
"""
