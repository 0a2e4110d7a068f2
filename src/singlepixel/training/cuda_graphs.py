"""Capture and replay of a training step as a CUDA graph.

A step of the default model is 7,000 small kernels, which take Python three times longer to launch than the
GPU takes to run.
"""

from collections.abc import Callable, Hashable

import torch
from torch import Tensor

Losses = dict[str, Tensor]


class CudaGraphRunner:
    """Runs each variant of a step eagerly once, to fill its caches, then captures it and replays the graph."""

    def __init__(self) -> None:
        self._stream = torch.cuda.Stream()  # the default stream cannot be captured
        self._memory_pool = torch.cuda.graph_pool_handle()
        self._warm_variants: set[Hashable] = set()
        self._graphs: dict[Hashable, tuple[torch.cuda.CUDAGraph, Losses]] = {}

    def run_step(self, variant: Hashable, step: Callable[[], Losses]) -> Losses:
        """Run `step`, which must launch the same kernels for equal `variant`. It may sample randomly on the GPU."""
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            if variant in self._warm_variants:
                graph, losses = self._graphs.get(variant) or self._record_graph(variant, step)
                graph.replay()
            else:
                self._warm_variants.add(variant)
                losses = step()
        torch.cuda.current_stream().wait_stream(self._stream)
        return losses

    def _record_graph(self, variant: Hashable, step: Callable[[], Losses]) -> tuple[torch.cuda.CUDAGraph, Losses]:
        graph = torch.cuda.CUDAGraph()
        graph.capture_begin(self._memory_pool, capture_error_mode="thread_local")
        losses = step()
        graph.capture_end()
        self._graphs[variant] = (graph, losses)
        return graph, losses
