"""Free text and untidy categories. See docs/text.md.

`terms` splits texts into words and the like, and a `vocabulary` lists those that a model knows.
`ridge` fits a weight to each. `choice` decides which columns are worth that, and `scores` fits
them on each fold.
"""
