"""The learner for any family with continuous parameters.

``data`` and ``summary`` keep as much of the data as the likelihood needs, so a refit is always
possible. ``modes`` finds the maximum, ``profile`` gives confidence bounds from the profile
likelihood, and ``posterior`` gives draws. Between refits, ``probes`` tracks the likelihood of new
observations at a few points, and says when a refit is due.

Three terms recur. A *member* is one law of the family. An *edge* is a value at which a member's
density is not smooth, such as the end of its support. A *frame* is a set of search directions
scaled to the objective's curvature, so that a unit step is about one standard error.

The large steps are methods of their structs, so that each is compiled once, not into every caller.
"""
