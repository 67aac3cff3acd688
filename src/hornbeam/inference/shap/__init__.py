"""Kernels that compute SHAP values. `hornbeam.explain` presents them.

- *Player*: one or more features that get a single Shapley value.
- *Partner*: the other player in an interaction.
- *Cover*: the weight of the training rows that reached a node.
- *Background rows*: rows that supply the values of absent players, in place of the cover.
- *Frame*: one split on the path from the root to the current node.

Read `runner`, then `path_dependent`, which uses the cover. `background` uses background rows, and
`patterns` is its faster form for shallow trees.
"""
