"""Minimisers and stopping rules. They see arrays and functions, never an estimator."""
