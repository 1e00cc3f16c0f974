"""Labelling, training and the gate."""
