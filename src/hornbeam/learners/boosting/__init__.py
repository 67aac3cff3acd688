"""Gradient and Newton boosting.

- *Round*: one tree for each output, or one tree with vector leaves for all of them.
- *Preset*: settings for growing trees, such as their depth and how features are sampled.
- *Fold*: training and validation rows, with features and bins that were fitted to the former.
- *Trial*: a quick fit of one preset on every fold. The *final fit* is the one whose trees are kept.
- *Distance*: rounds × learning rate. Fits of equal distance have learned about as much.

Start at `train`. It holds a `config` in a `job`, finds out about the rows in `data`, and asks
`factory` for `folds` and for a `booster`, whose trees come from `scalar_leaves` or `vector_leaves`.
`selection` runs `trials` of `presets`. `empty_columns`, `trend`, `outliers` and `bias_correction`
handle special tables and targets. `device` and `device_factory` are for a GPU.
"""
