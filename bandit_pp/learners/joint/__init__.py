"""Learn about arms that share parameters.

``likelihood`` evaluates the model, and ``search`` maximises it under constraints. Built on these,
``chain`` draws from the posterior and ``profile`` gives estimates, upper bounds and rivals.
``belief`` presents the results as one belief for each arm. ``candidates`` does the same for a
finite set of candidates.
"""
