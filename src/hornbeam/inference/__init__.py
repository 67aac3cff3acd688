"""Predictions, leaves and SHAP values from a fitted `Model`.

- *Raw prediction*: the base value plus a row's leaves, before the inverse link function.
- *Key*: a feature's value as an int64 that sorts the same way. See `core.keys`.
- *Place*: a feature's position among the features that the trees use.
- *Engine*: a way to send rows down the trees. All add leaves in the model's order, so all give the
  same bits.
- *Layout*: an engine's copy of the trees, which is derived when needed and never saved.

Read `predictor` first, then `choice`, which picks an engine, and `drivers`, which runs it on
threads. The engines are in `traversal` and `bitmask`, and `cuda` has the GPU's. `few_rows` is a
shortcut for requests, whose dicts are read by `records` and `cells`. `links` and `medians` turn raw
predictions and leaves into answers, and `shap` explains them.
"""
