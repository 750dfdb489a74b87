"""Measuring a model: its scores, its precision, a board against it, and its cost."""
