"""Simulated data with a known truth."""

from sklearn_nnss02.datasets.finger_movement import make_finger_movement

__all__ = ["make_finger_movement"]
