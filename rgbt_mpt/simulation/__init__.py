"""A simulated RGB-thermal rig with ground truth, for the demo and the tests."""
