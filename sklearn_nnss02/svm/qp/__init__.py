"""The exact solver, built on cvxopt."""
