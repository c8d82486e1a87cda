"""Graphs to look at."""

import tosakit

MARKUP = "<img src=x onerror=document.title=1>&amp;"


def loop(path):
    """A loop whose body has a branch, between tensors whose names are markup."""
    b = tosakit.GraphBuilder()
    x = b.input(MARKUP, (2,), "int32")

    def turn(count, y):
        (y,) = b.cond_if(b.equal(count, 1), b.negate, b.abs, y)
        return b.add(count, 1), y

    _, y = b.while_loop(lambda count, _: b.greater(3, count), turn, 0, x)
    tosakit.save(b.finish({f"{MARKUP}/y": b.cast(y, "fp32")}), path)
    return path
