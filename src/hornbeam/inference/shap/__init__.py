"""Kernels that work out SHAP values."""
