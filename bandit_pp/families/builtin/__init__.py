"""The built-in families: a PyMC model each, and optional accelerators."""
