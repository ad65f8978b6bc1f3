"""The decomposition solver."""
