"""Algorithms that combine trees."""
