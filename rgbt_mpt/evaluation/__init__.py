"""Tracking metrics and trajectory plots."""
