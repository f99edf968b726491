"""Walks that are the same on every call, and on a large graph share their last steps."""

from typing import Any

import numpy as np

from ..kernels.threads import run_split
from ..kernels.walk import TAIL_LENGTH, Tails
from .anonymous_walk_sampler import AnonymousWalkSampler
from .keys import derive_key
from .lexicon import type_code

# A smaller graph stays in the cache, where a step costs no more than a tail's node.
MIN_EDGES_FOR_TAILS = 3 * 2**19
_MAX_TAILS_PER_NODE = 8
_NODES_PER_CALL = 4096


class Replay:
    """Arguments of `sampler.stream`, with which a node's walks follow from its stream alone.

    Args:
        streams: Each node's stream. By default it follows from its type's name and its id.
        share_tails: Draw a few tails from each node once, and let walks end with those. A start
            uses each at most once, so its counts keep their expected values and gain little noise.
    """

    def __init__(
        self,
        sampler: AnonymousWalkSampler,
        key: int,
        share_tails: bool,
        streams: np.ndarray | None = None,
    ) -> None:
        schema, walker = sampler.graph.schema, sampler.walker
        if streams is None:
            codes = np.array([type_code(name) for name in schema.node_types], np.int64)
            streams = (codes - schema.offsets[:-1]).repeat(schema.num_nodes)
            streams += np.arange(schema.total_nodes)
        self.key, self.streams, self.tails = key, streams, None
        per_node = min(walker.walks_per_node // 32, _MAX_TAILS_PER_NODE)
        is_large = sampler.graph.num_edges >= MIN_EDGES_FOR_TAILS
        if share_tails and is_large and per_node and sampler.stratified and walker.walk_length > 3:
            self.tails = self._draw_tails(sampler, per_node)

    def _draw_tails(self, sampler: AnonymousWalkSampler, per_node: int) -> Tails:
        transitions, key = sampler.transitions.of_length(TAIL_LENGTH), derive_key(self.key, "tails")
        shape, labelled = (len(self.streams), per_node, TAIL_LENGTH), sampler.has_step_labels
        node, label = np.empty(shape, np.int32), np.empty(shape if labelled else 0, np.int16)

        def draw(begin: int, end: int) -> None:
            for first in range(begin, end, _NODES_PER_CALL):
                own = slice(first, min(first + _NODES_PER_CALL, end))
                nodes, labels = transitions.walk(
                    np.arange(own.start, own.stop),
                    per_node,
                    key,
                    streams=self.streams[own],
                    relations=labelled,
                    by_position=True,
                )
                node[own].reshape(-1, TAIL_LENGTH)[:] = nodes[1:].T
                if labelled:
                    label[own].reshape(-1, TAIL_LENGTH)[:] = labels[1:].T

        run_split(draw, len(node), _NODES_PER_CALL)
        # While a path carries more walks than a node has edges, spreading them evenly gains more.
        walks_per_path = min(sampler.graph.num_edges / len(node) / 2, per_node)
        enough_paths = sampler.walker.walks_per_node / walks_per_path
        used = np.zeros(len(node), np.uint8)
        return Tails(node.ravel(), label.ravel(), per_node, enough_paths, used)

    def of(self, nodes: np.ndarray) -> dict[str, Any]:
        return {"key": self.key, "streams": self.streams[nodes], "tails": self.tails}
