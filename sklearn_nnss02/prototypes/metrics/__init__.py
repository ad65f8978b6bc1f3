"""Distances to prototypes, under relevances or matrices."""
