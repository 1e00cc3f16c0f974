"""Atomic outputs, and text file parsing."""
