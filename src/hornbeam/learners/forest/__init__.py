"""Random forests, extra trees and bagging.

- *Bag*: the rows or columns that one member draws. Bags are made from a seed and never stored.
- *Item*: what is drawn. It is a column, or a row together with its copies.

Start at `train`. `bags` samples, `draws` records how, `growth` grows the trees and `collector`
gathers them. `distribution` divides a fit among workers. `out_of_bag` and `quantiles` use the
fitted ensemble.
"""
