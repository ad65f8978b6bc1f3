"""Kernel functions and kernel matrices."""
