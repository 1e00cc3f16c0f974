"""Data sets, labels and sampling."""
