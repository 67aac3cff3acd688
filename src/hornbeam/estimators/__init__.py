"""The scikit-learn surface: parameters in, model out."""
