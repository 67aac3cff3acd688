"""Measures of predictions other than the loss, and the decision threshold that is best by one.

- *Metric*: a number for some rows' predictions, such as AUC. `named` has those that are built in.
- *Counts*: the true and false positives at each threshold. See `counts`.
- *Shortfall*: a metric turned so that lower is better, such as 1 − AUC.
- *Monitor*: measures a booster's validation rows after each round. See `monitor`.

`thresholds` chooses a decision threshold from counts.
"""
