"""`Work`: where the blocks of a long link run, and who hears how far it has got."""

import sys
import time
from collections import deque
from collections.abc import Callable, Iterator

import numpy as np

from nearwise._core.blocks import iter_blocks, row_slices

_SECONDS_BETWEEN_LINES = 5  # A link that is done sooner says nothing.
_BLOCKS_A_TASK = 8  # Dask charges by the task, and a dead worker's tasks are done again.


class Work:
    """Maps a function over blocks of rows, on threads or, if `is_remote`, on Dask's workers.

    The blocks are the same either way, and so are the results.
    """

    def __init__(self, verbose: bool = False, is_remote: bool = False) -> None:
        self.verbose, self.is_remote = verbose, is_remote
        self._started = self._shown = time.monotonic()

    def map(
        self, what: str, function: Callable[[np.ndarray], tuple], rows: np.ndarray, size: int
    ) -> list[np.ndarray]:
        """Each array that `function` gives, stacked over blocks of `size` rows.

        Every such array has one row for each row of its block.
        """
        blocks = row_slices(len(rows), size) or [slice(0, 0)]
        if self.is_remote:
            results = _on_dask(function, [rows[block] for block in blocks])
        else:
            results = iter_blocks(lambda block: function(rows[block]), blocks, None)
        stacks: list[np.ndarray] = []
        for block, parts in zip(blocks, results, strict=True):
            stacks = stacks or [
                np.empty((len(rows), *part.shape[1:]), part.dtype) for part in parts
            ]
            for stack, part in zip(stacks, parts, strict=True):
                stack[block] = part
            if self.verbose and (now := time.monotonic()) - self._shown > _SECONDS_BETWEEN_LINES:
                self._shown = now
                line = f"{what}: {block.stop:,} of {len(rows):,}, {now - self._started:.0f} s"
                print(line, file=sys.stderr, flush=True)
        return stacks


def _on_dask(function: Callable[[np.ndarray], tuple], blocks: list[np.ndarray]) -> Iterator[tuple]:
    import dask

    from nearwise._core import dask_graphs

    shares = [blocks[part] for part in row_slices(len(blocks), _BLOCKS_A_TASK)]
    tasks = dask_graphs.call_on(lambda share: list(map(function, share)), shares)
    # The graph carries the records on purpose: the scheduler can then hand them to a new worker.
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
        running = deque(dask.persist(*tasks))
    # Taking the results one by one shows the progress, and lets the workers forget them.
    while running:
        yield from running.popleft().compute()
