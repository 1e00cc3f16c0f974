"""Bags, videos and image directories as streams of stamped frames."""
