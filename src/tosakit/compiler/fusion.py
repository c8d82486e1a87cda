"""Passes over a plan's steps: dropping those that nothing needs, and fusing neighbours."""

from collections import Counter
from collections.abc import Collection, Sequence

from tosakit.compiler.steps import Control, PlanStep, Step
from tosakit.compiler.views import Buffer, NeedsCopy, View
from tosakit.ir.extents import same_shape

_MAX_FUSED_NODES = 200


def needed(steps: Sequence[PlanStep], outputs: Collection[Buffer]) -> list[PlanStep]:
    """The steps that lead to an output, or that may find a REQUIRE broken."""
    wanted, kept = set(outputs), []
    for step in reversed(steps):
        if not isinstance(step, Step) or step.is_checked or step.output.buffer in wanted:
            wanted.update(view.buffer for view in step.reads())
            kept.append(step)
    return kept[::-1]


def fused(steps: Sequence[PlanStep], outputs: Collection[Buffer]) -> list[PlanStep]:
    """The steps, with each that only an elementwise step reads moved into that one."""
    readers = Counter(buffer for step in steps for buffer in {view.buffer for view in step.reads()})
    readers.update(outputs)
    positions: dict[PlanStep, int] = {}
    producers: dict[Buffer, Step] = {}
    for position, step in enumerate(steps):
        if isinstance(step, Step) and step.accumulation is None:
            sole = {view.buffer for view in step.reads() if readers[view.buffer] == 1}
            candidates = [producers[buffer] for buffer in sole if buffer in producers]
            # The latest first: its inputs are the likeliest to be in the cache.
            for producer in sorted(candidates, key=positions.__getitem__, reverse=True):
                if merged := _merge(producer, step):
                    del positions[producer]
                    step = merged
                    break
        positions[step] = position
        if isinstance(step, Control):  # a check that comes before a loop is made before it
            producers.clear()
        if isinstance(step, Step) and step.output.is_whole:
            producers[step.output.buffer] = step
    return list(positions)


def _merge(producer: Step, consumer: Step) -> Step | None:
    """One step that does the work of both in the producer's loops, if there is one."""
    buffer = producer.output.buffer
    nodes = consumer.body.nodes()
    reads = {(n.operation, n.view) for n in nodes if n.view and n.view.buffer is buffer}
    (operation, read), *other_reads = reads
    order = read.memory_order
    is_one_to_one = same_shape(read.shape, consumer.output.shape) and read.permute(order).is_whole
    if other_reads or operation != "load" or not is_one_to_one:
        return None
    if len(nodes) + len(producer.body.nodes()) > _MAX_FUSED_NODES:
        return None

    def into_producer(view: View) -> View:
        return view.permute(order).reshape(producer.output.shape)

    result = producer.body.to(buffer.type)
    try:
        output = into_producer(consumer.output)
        body = consumer.body.rewrite(into_producer, lambda n: result if n.view == read else None)
    except NeedsCopy:
        return None
    # An accumulation's lanes follow its last axis, so it should not gather or scatter along that.
    if producer.accumulation and any(map(_is_scattered, (output, *body.views()))):
        return None
    return Step(
        producer.accumulation, body, output, tuple(dict.fromkeys(producer.nodes + consumer.nodes))
    )


def _is_scattered(view: View) -> bool:
    """Whether the elements along the last axis are neither neighbours nor one and the same."""
    return bool(view.shape) and view.shape[-1] > 1 and view.strides[-1] not in (0, 1)
