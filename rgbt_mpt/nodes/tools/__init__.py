"""Commands that run on live topics."""
