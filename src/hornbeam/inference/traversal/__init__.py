"""Engines that send each row down a tree, one node at a time."""
