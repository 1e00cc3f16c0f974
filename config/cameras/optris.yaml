# Optris PI and Xi, on the raw mono16 topic.
polarity: white_hot
