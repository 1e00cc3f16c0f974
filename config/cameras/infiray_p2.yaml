# InfiRay P2: a preview above, and 16-bit data below.
stacked: true
