"""Accuracy by angle, and the report that shows it."""
