"""What a model does, in terms of the user's columns. Start at `shap`, or at `rules`."""
