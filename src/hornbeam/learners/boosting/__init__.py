"""Gradient and Newton boosting."""
