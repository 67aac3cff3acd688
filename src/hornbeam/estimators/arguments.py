"""The arguments of estimators' methods, described once for all their docstrings."""

from hornbeam.docstrings import entries

ARGUMENTS = entries("""\
X : table
    A frame, array, sparse matrix or dict: see [Input data](tables.md). It may also be
    [files or batches](streaming.md).
y : array-like or str
    The target. This, and each other argument that has a value for every row, may instead be the
    name of a column of X.
sample_weight : array-like or str
    How much each row [matters](real-tables.md#weights). A row of weight 0 counts as deleted.
groups : array-like or str
    Rows of one group, such as a customer, are held out together. A ranker's groups are its queries.
time : array-like or str
    When each row happened. The latest rows are held out. With `groups` too, rows that would break
    either rule are left out of the validation.
offset : array-like or str
    Added to the raw prediction, as the logarithm of an exposure is. Pass it again when you
    predict, unless you gave `fit` [a column's name](losses.md#poisson-gamma-and-tweedie).
    Trees, forests, bagging and AdaBoost refuse it.
event : array-like or str
    For a survival model whose `y` has only the times: whether each row's event happened.
treatment : array-like or str
    Whether each row was treated, or the label of its arm.
X_val : table
    A validation set for early stopping, in place of rows held out from X.
y_val : array-like or str
    The validation set's target.
sample_weight_val : array-like or str
    The validation set's weights.
offset_val : array-like or str
    The validation set's offset.
event_val : array-like or str
    The validation set's events.
groups_val : array-like or str
    The validation set's queries.
checkpoint : path
    [A file](scaling.md#checkpoints) that saves progress. Repeat the call to resume a stopped fit.
times : array-like
    In the unit of the times in `fit`. Durations count as days.
n_rounds : int
    How many of the first rounds to use. By default, all.
metric : {"f1", "balanced_accuracy", "accuracy"}
    What the threshold is to maximise, if there are no `costs`.
costs : dict or None
    What each [kind of error costs](metrics.md#decision-thresholds), such as
    `{"false_positive": 1, "false_negative": 20}`. Their total is minimised.
coverage : float
    The fraction of rows, over many, whose interval or set should hold the truth.
quantiles : array-like
    Numbers from 0 to 1, such as `[0.1, 0.9]`.
background : table
    Rows to compare with. A column that is left out takes each of their values in turn. By default
    it is averaged over the training rows that reached each split.
interactions : bool
    Whether to work out SHAP interaction values too.
path : path
    The file to write. It is replaced whole or not at all.
format : {"c", "python", "onnx", "sql", "xgboost", "lightgbm"}
    By default the suffix of `path` decides.
max_depth : int
    How many levels of the tree to write. By default, all.
""")
