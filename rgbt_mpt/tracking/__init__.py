"""Multi-person tracking: association, motion model, re-identification and target selection."""
