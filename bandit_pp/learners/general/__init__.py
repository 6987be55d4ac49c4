"""The learner for any family with continuous parameters.

It keeps what the likelihood needs of the data (``data``, ``summary``), so it can always refit.
``modes`` finds the best fit, ``profile`` the bounds around it, and ``posterior`` draws. Between
refits, ``probes`` follow new observations at a few points, and say when a refit is due.

The large steps are methods of their structs, so that each is compiled once, not into every caller.
"""
