"""Reading a PyMC model: its support, mean and divergences, and its compiled form."""
