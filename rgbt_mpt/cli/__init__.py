"""The rgbt-mpt command."""
