"""Training, validation and export of the student."""
