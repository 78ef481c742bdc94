"""Seeded splits, and the batches that a model is fed."""
