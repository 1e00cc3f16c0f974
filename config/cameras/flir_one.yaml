# FLIR One, as 16UC1 or 8UC1.
polarity: white_hot
