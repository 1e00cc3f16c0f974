"""A local web page to check and correct pseudo-labels."""
