"""Inspection of camera streams."""
