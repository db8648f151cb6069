"""Joins two streams, whatever their phases and bases."""

from slopewise.base.threads import serial_blas
from slopewise.learners.plan import Kept, merged_if_both
from slopewise.learners.stream import Stream


@serial_blas
def merged(earlier: Stream[Kept], later: Stream[Kept], threads: int) -> Stream[Kept]:
    """The stream of one's rows followed by the other's."""
    for side in earlier, later:
        side.refuse_if_closed()
    if (earlier.n_responses, earlier.n_groupings) != (later.n_responses, later.n_groupings):
        raise ValueError("cannot merge models that differ in their responses, or in whether they had groups")
    earlier.design.common(later.design)  # refuses models of different things
    first, second = earlier.released(threads), later.released(threads)
    first.probe = second.probe = None
    earlier.plan.reconcile(first, second, threads)
    design = first.design.common(second.design)
    if first.phase == "choosing" or second.phase == "learning":
        first.phase = second.phase
    first.redesign(design)
    second.redesign(design)
    first.filling = first.filling.merged(second.filling)
    if second.statistics:
        if earlier.plan.merges_in_order:
            first.learn(first.buffer.n_rows, threads)
        first.statistics = merged_if_both(first.statistics, second.statistics)
        first.seen += second.seen - second.buffer.n_rows
        first.learn_what_is_due(threads, 0)
    waiting = second.buffer.frame
    first.take(waiting if first.design is design else waiting.mapped(design.map_to(first.design)), threads)
    return first
