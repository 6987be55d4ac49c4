"""Hold the general learner against a brute-force likelihood and posterior, on many models.

Run ``python -m analyses.learner_contract`` from the project's folder. The tests run a part of it.
"""
