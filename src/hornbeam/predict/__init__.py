"""Predictions from a model."""
