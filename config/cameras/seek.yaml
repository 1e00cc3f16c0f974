# Seek Thermal, as mono16, 16UC1 or 32FC1.
polarity: white_hot
