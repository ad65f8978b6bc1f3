"""Seeding and training of the prototypes and their metric."""
