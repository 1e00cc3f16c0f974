"""The spatial and temporal calibration between the RGB and the thermal camera."""
