"""A blend of boosters, chosen by cross-validation."""
