"""The best-scoring rows of one table for each row of another, at about the cost of the product."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..graph.edge_set import edge_ends
from ..kernels.select import find_above, keep_best
from ..kernels.threads import Scratch, stream_map, thread_count

Logit = Callable[[Tensor, Tensor], Tensor]

_QUERIES_PER_BLOCK = 512
_PRODUCTS_PER_TILE = 2**19
_FIRST_TILE = 2**13
_MAX_LEVELS = 256


class Products(NamedTuple):
    """Query `i` scores node `nodes[j]` by `logit(left[i] @ right[j], nodes[j])`.

    `logit` increases with the product. None leaves the product as it is.
    """

    left: Tensor
    right: Tensor
    nodes: Tensor
    logit: Logit | None = None

    def scores(self, rows: slice) -> Tensor:
        products = self.left[rows] @ self.right.t()
        return products if self.logit is None else self.logit(products, self.nodes)


def best_products(products: Products, k: int, barred: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[queries, k] scores and nodes in no order, with -inf and -1 where nodes run out.

    `barred` holds the sorted `edge_keys` of a query and a node that it must not get.

    Only a product that could beat its query's k-th best so far is turned into a score.
    """
    num_queries = len(products.left)
    best_score = np.full((num_queries, k), -np.inf, np.float32)
    best_node = np.full((num_queries, k), -1)
    if best_score.size == 0 or len(products.right) == 0:
        return best_score, best_node
    barred_query, barred_node = edge_ends(barred)
    barred_ptr = np.searchsorted(barred_query, np.arange(num_queries + 1))
    height = min(_QUERIES_PER_BLOCK, -(-num_queries // thread_count()))
    tiles, places = _tiles(products, height), Scratch()

    @torch.no_grad()
    def search(top: int) -> None:
        rows = slice(top, top + height)
        left, score = products.left[rows], best_score[rows]
        buffer = left.new_empty(len(left) * max(len(tile.right) for tile in tiles))
        for tile in tiles:
            dots = buffer[: len(left) * len(tile.right)].view(len(left), -1)
            torch.mm(left, tile.right.t(), out=dots)
            row, column = _above(dots, tile.floor(score[:, 0]), places)
            found, nodes = dots[row, column], tile.nodes[column]
            found = found if products.logit is None else products.logit(found, nodes)
            offers = (x.cpu().numpy() for x in (row, nodes, found.float()))
            keep_best(*offers, barred_ptr[top:], barred_node, score, best_node[rows])

    list(stream_map(search, range(0, num_queries, height)))
    return best_score, best_node


class _Tile(NamedTuple):
    """With a product of at most `floors[i + 1]`, none of these nodes scores above `ceilings[i]`."""

    right: Tensor
    nodes: Tensor
    floors: np.ndarray | None = None
    ceilings: np.ndarray | None = None

    def floor(self, score: np.ndarray) -> np.ndarray:
        """The product that a node needs in order to beat each score."""
        if self.floors is None or self.ceilings is None:
            return score.copy()
        return self.floors[np.searchsorted(self.ceilings, score, side="right")]


def _tiles(products: Products, height: int) -> list[_Tile]:
    """They start small and double, so that the floors have risen before most products are seen."""
    left, right, nodes, logit = products
    spans, begin = [], 0
    while begin < len(right):
        width = max(min(max(begin, _FIRST_TILE // height), _PRODUCTS_PER_TILE // height), 1)
        spans.append(slice(begin, begin := begin + width))
    if logit is None:
        return [_Tile(right[span], nodes[span]) for span in spans]

    num_levels = min(len(left) // 4, _MAX_LEVELS)
    levels = left.new_empty(0)
    if num_levels:
        # A tile of like nodes has tight ceilings.
        order = logit(right.new_zeros(len(right)), nodes).argsort(descending=True, stable=True)
        right, nodes = right[order], nodes[order]
        reach = float(left.norm(dim=1).max() * right.norm(dim=1).max())
        levels = torch.linspace(-reach, reach, num_levels, dtype=left.dtype, device=left.device)
    floors = np.append(np.float32(-np.inf), levels.cpu().numpy())

    def tile(span: slice) -> _Tile:
        ceilings = logit(levels[:, None].repeat(1, len(nodes[span])), nodes[span]).amax(1)
        return _Tile(right[span], nodes[span], floors, ceilings.float().cpu().numpy())

    return list(map(tile, spans))


def _above(dots: Tensor, floor: np.ndarray, places: Scratch) -> Tensor:
    """[2, n] The rows and columns of the products that exceed their row's floor."""
    if not dots.is_cpu:
        return (dots > torch.from_numpy(floor).to(dots.device)[:, None]).nonzero().t()
    out = places.empty((2, dots.numel() + 1), np.int64)
    return torch.from_numpy(out[:, : find_above(dots.numpy(), floor, out[0], out[1])])
