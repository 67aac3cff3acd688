"""Translate the settings of XGBoost, LightGBM, CatBoost and scikit-learn into Hornbeam's."""
