"""Learn about arms that share parameters.

``likelihood`` evaluates the model, and ``search`` maximises it under constraints. On those,
``chain`` draws from the posterior and ``profile`` gives estimates, upper bounds and rivals.
``belief`` shows both arm by arm. ``candidates`` does the same for a finite set.
"""
