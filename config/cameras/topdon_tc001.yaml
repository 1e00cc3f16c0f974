# Topdon TC001, which has the InfiRay P2's layout.
stacked: true
