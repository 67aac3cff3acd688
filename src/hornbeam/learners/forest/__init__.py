"""Forests and bagged trees."""
