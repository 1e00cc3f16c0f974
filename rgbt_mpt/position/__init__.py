"""Metric positions of tracked people, from the floor plane, depth images and lidar."""
