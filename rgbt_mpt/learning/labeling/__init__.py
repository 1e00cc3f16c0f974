"""Pseudo-labeling by the teachers."""
