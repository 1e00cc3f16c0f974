"""Boxes, homographies, rotation and resizing."""
