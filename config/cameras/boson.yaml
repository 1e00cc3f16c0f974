# FLIR Boson, in any of its encodings. The field of view depends on the lens.
polarity: white_hot
