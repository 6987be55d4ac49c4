"""Tell whether a stored description is that of a given problem, policy or arm."""

import json
import math
from typing import Any

_RECENT = ("signature", "order")  # Files of format version 1 may lack these.


def is_same(stored: Any, given: Any, *, code: bool = True) -> bool:
    """Compare two descriptions. With ``code``, the digests of a policy's functions count too.

    A model's digest changes with PyMC and with this package, so its signature decides instead.
    """

    def same(old: Any, new: Any, key: str = "") -> bool:
        if isinstance(old, dict) and isinstance(new, dict):
            keys = new.keys() - {k for k in _RECENT if "family" in new and k not in old}
            return keys == old.keys() and all(same(old[k], new[k], k) for k in keys)
        if isinstance(old, list) and isinstance(new, list):
            return len(old) == len(new) and all(map(same, old, new, [key] * len(old)))
        if key == "signature" and isinstance(old, float) and isinstance(new, float):
            return math.isclose(old, new, rel_tol=1e-8, abs_tol=1e-7)
        is_digest = key == "model" or (key == "digest" and not code)
        return old == new or (is_digest and isinstance(old, str) and isinstance(new, str))

    return same(stored, json.loads(json.dumps(given)))
