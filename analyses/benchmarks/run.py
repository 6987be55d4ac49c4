"""Time the package beside plain loops and its peers, all in one run, and print ratios.

Name sections to run only those. The peers need uv, which installs each in its own environment.
Every time is the best of several, warm unless it says otherwise.
"""

import argparse
import os
import platform

from answering import bounds, calls, candidates, data, optimum, start_up
from sharing import joint
from simulating import families, lock_on, loops, many_arms, memory, peers, scaling, stopping, wide

SECTIONS = {
    each.__name__: each
    for each in (
        peers,
        loops,
        many_arms,
        scaling,
        memory,
        families,
        bounds,
        candidates,
        joint,
        optimum,
        lock_on,
        stopping,
        data,
        start_up,
        wide,
        calls,
    )
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    chosen = parser.parse_args().sections or [name for name in SECTIONS if name != "loops"]
    if strange := set(chosen) - set(SECTIONS):
        parser.error(f"There is no section {strange.pop()!r}. Choose from {', '.join(SECTIONS)}.")
    print(f"Python {platform.python_version()} on {platform.machine()}, {os.cpu_count()} cores")
    for name in chosen:
        SECTIONS[name]()
