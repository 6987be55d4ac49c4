"""Tell whether a stored description is that of a given problem, policy or arm."""

import json
import math
from typing import Any

_RECENT = ("signature", "order")  # Files of format version 1 may lack these.


def difference(stored: Any, given: Any, *, code: bool = True) -> list[str]:
    """The keys that lead to where two descriptions first differ; empty if they do not.

    With ``code``, the digests of a policy's functions count too. A model's digest changes with PyMC
    and with this package, so its signature decides instead.
    """

    def compare(old: Any, new: Any, key: str = "") -> list[str]:
        if isinstance(old, dict) and isinstance(new, dict):
            keys = [k for k in new if not (k in _RECENT and "family" in new and k not in old)]
            if odd := sorted(old.keys() ^ keys):
                return [key, odd[0]]
            return next(([key, *path] for k in keys if (path := compare(old[k], new[k], k))), [])
        if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
            return next(filter(None, map(compare, old, new, [key] * len(old), strict=True)), [])
        if key == "signature" and isinstance(old, float) and isinstance(new, float):
            return [] if math.isclose(old, new, rel_tol=1e-8, abs_tol=1e-7) else ["model"]
        is_digest = key == "model" or (key == "digest" and not code)
        same = old == new or (is_digest and isinstance(old, str) and isinstance(new, str))
        return [] if same else [key]

    return compare(stored, json.loads(json.dumps(given)))


def is_same(stored: Any, given: Any, *, code: bool = True) -> bool:
    """Whether two descriptions have no :func:`difference`."""
    return not difference(stored, given, code=code)
