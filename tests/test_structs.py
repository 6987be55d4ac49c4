"""Records that Python and compiled code share."""

from collections.abc import Callable

from bandit_pp.compiled.compiler import kernel
from bandit_pp.compiled.structs import Struct, upcast


def struct(name, **fields):
    return type(name, (Struct,), {"__annotations__": fields})


def test_structs_of_one_name_keep_their_own_fields():
    first, second = struct("Pair", a=int, b=int), struct("Pair", b=int, a=int)
    read = kernel(lambda pair: pair.a)
    assert [read(kind(a=1, b=2)) for kind in (first, second)] == [1, 1]
    holders = [struct("Holder", pair=kind)(pair=kind(a=1, b=2)) for kind in (first, second)]
    assert list(map(kernel(lambda holder: holder.pair.a), holders)) == [1, 1]


def test_a_subclass_shares_its_bases_kernels_and_keeps_its_own_methods():
    class Shape(Struct):
        area: Callable[[], float]

    class Square(Shape):
        side: float

    square = Square(side=3, area=kernel(lambda square: square.side**2))
    point = Shape(area=kernel(lambda shape: 0.0))
    measure = kernel(lambda shape: shape.area())
    assert (measure(upcast(square, Shape)), measure(point)) == (9, 0)
    assert len(measure.signatures) == 1
