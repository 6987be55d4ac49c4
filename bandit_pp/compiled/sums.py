"""A binary tree in an array, which keeps the running sums of many numbers as they change.

The root is entry 1, and the children of entry i are 2i and 2i + 1. The second half of the array
holds the numbers themselves, the *leaves*.
"""

from bandit_pp.compiled.compiler import inline, internal, viewing
from bandit_pp.compiled.structs import Floats, Vector, zeros


def new_tree(size: int) -> Floats:
    """A tree with at least ``size`` leaves, all 0."""
    return zeros(2 << (size - 1).bit_length())


@viewing
def leaves(tree: Vector) -> Vector:
    """A view of the leaves. After writing to it, rebuild the tree."""
    return tree[len(tree) >> 1 :]


@internal
def rebuild_sums(tree: Vector) -> None:
    """Compute every sum from the leaves."""
    for node in range((len(tree) >> 1) - 1, 0, -1):
        tree[node] = tree[2 * node] + tree[2 * node + 1]


@inline
def set_leaf(tree: Vector, leaf: int, value: float) -> None:
    """Change one number."""
    node = (len(tree) >> 1) + leaf
    while node > 1:
        tree[node] = value
        value, node = value + tree[node ^ 1], node >> 1
    tree[1] = value


@inline
def leaf_at(tree: Vector, total: float) -> int:
    """The leaf at which the running sum passes ``total``."""
    node, width = 1, len(tree) >> 1
    while node < width:
        left = tree[2 * node]
        right = total >= left
        node, total = 2 * node + right, total - right * left
    return node - width
