# Any camera that shows warm objects dark.
polarity: black_hot
