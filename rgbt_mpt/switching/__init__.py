"""Camera health, lighting classification and camera selection."""
