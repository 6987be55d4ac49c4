"""Families whose arms share parameters: one PyMC model, with a reward along ``arm``."""
