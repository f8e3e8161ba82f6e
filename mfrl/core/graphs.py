"""CUDA graphs, which launch all of a function's kernels at once."""

from collections.abc import Callable

import torch


class Graph:
    """For work whose shapes and tensors never change, and which asks the host nothing. The CPU just does it."""

    SETTLED_AFTER = 2  # runs

    def __init__(self, device: torch.device) -> None:
        self._stream = torch.cuda.Stream(device) if device.type == "cuda" else None
        self._graph: torch.cuda.CUDAGraph | None = None
        self._has_run = False

    def run(self, work: Callable[[], None]) -> None:
        """`work` is the same each time. It is not kept, since a cycle of references would keep a GPU's memory."""
        if self._stream is None:
            work()
        elif not self._has_run:  # libraries must set up before a capture, on its stream
            self._has_run = True
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                work()
            torch.cuda.current_stream().wait_stream(self._stream)
        else:
            if self._graph is None:
                graph = torch.cuda.CUDAGraph()
                with torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local"):
                    work()
                self._graph = graph
            self._graph.replay()
