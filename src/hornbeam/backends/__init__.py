"""Loops around the rules, one package a device."""
