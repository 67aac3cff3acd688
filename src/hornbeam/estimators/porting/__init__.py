"""Translate the settings of XGBoost, LightGBM, CatBoost and scikit-learn into Hornbeam's.

`libraries.LIBRARIES` is the table, with a file for each library's rows, and `table` defines a row.
`conversion` makes estimators from it, `advice` words errors from it, and `tools.migrating_tables`
writes the manual's tables from it. None of them imports XGBoost, LightGBM or CatBoost.
"""
