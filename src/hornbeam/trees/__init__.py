"""Grow single trees: from histograms (`histogram`), as CART does (`cart`), or on a GPU (`cuda`).

`grower` is boosting's interface to them. They have `category_rules`, `node_queue`, `shards` and
`sparse_search` in common.
"""
