"""Targetless estimation of the RGB-thermal homography and delay."""
