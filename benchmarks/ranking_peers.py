"""What `LinkRanker` is compared with. Each sees the ranked relation only."""

from itertools import product

import numpy as np
import torch
from scipy.sparse import csr_matrix, diags

from pyg_hetero_walks.evaluation import LinkSplit, link_ranking
from pyg_hetero_walks.graph.edge_set import edge_ends
from pyg_hetero_walks.graph.schema import Schema
from pyg_hetero_walks.nn.ops import sparse_matmul

from .harness import is_quick

ALS_FACTORS = 128
# The confidence in a link, and the penalty on the factors.
ALS_START = (10, 30)


def link_matrix(split: LinkSplit) -> csr_matrix:
    ones = np.ones(len(split.relation.keys), np.float32)
    links = csr_matrix((ones, edge_ends(split.relation.keys)), shape=split.num_nodes)
    return links + links.T if split.relation.unordered else links


class ThreeSteps:
    """A source's links times the targets' co-occurrence, normalised by root degrees."""

    def __init__(self, split: LinkSplit) -> None:
        self.links = link_matrix(split)
        rows, columns = (diags(self.links.sum(axis).A1.clip(min=1) ** -0.5) for axis in (1, 0))
        self.forth = (rows @ self.links @ columns).tocsr()
        self.back = self.forth.T.tocsr()
        self.schema = Schema(
            split.edge_type[:1], split.num_nodes[:1], (split.edge_type,), (0,), (0,)
        )

    def best_targets(
        self, relation: int, sources: np.ndarray, k: int, barred: np.ndarray, allowed: None
    ) -> tuple[np.ndarray, np.ndarray]:
        start = torch.from_numpy(self.links[sources].T.toarray(order="C"))
        scores = sparse_matmul(self.back, sparse_matmul(self.forth, start)).t().contiguous()
        scores[edge_ends(barred)] = -torch.inf
        score, node = scores.topk(k)
        return score.numpy(), node.masked_fill(score == -torch.inf, -1).numpy()


def als(split: LinkSplit, alpha: float, penalty: float, seed: int) -> dict[str, torch.Tensor]:
    from implicit.cpu.als import AlternatingLeastSquares

    source_type, _, target_type = split.edge_type
    if source_type == target_type:
        raise SystemExit("ALS is compared on relations between two node types")
    model = AlternatingLeastSquares(
        ALS_FACTORS,
        penalty,
        alpha,
        iterations=2 if is_quick() else 15,
        num_threads=torch.get_num_threads(),
        random_state=seed,
    )
    model.fit(link_matrix(split), show_progress=False)
    factors = map(torch.from_numpy, (model.user_factors, model.item_factors))
    return dict(zip((source_type, target_type), factors, strict=True))


def tune_als(validation: LinkSplit, seed: int) -> tuple[float, float]:
    """Climbs from `ALS_START` by factors of 3, until no neighbour has a better Recall@20."""
    recall: dict[tuple[int, int], float] = {}

    def setting(powers: tuple[int, int]) -> tuple[float, float]:
        return ALS_START[0] * 3.0 ** powers[0], ALS_START[1] * 3.0 ** powers[1]

    best = (0, 0)
    while not is_quick():
        near = [(best[0] + i, best[1] + j) for i, j in product((0, 1, -1), repeat=2) if i * j >= 0]
        for powers in set(near) - set(recall):
            vectors = als(validation, *setting(powers), seed)
            recall[powers] = link_ranking(vectors, validation, method="dot")["recall"].mean
        if best == (best := max(near, key=recall.__getitem__)):
            break
    return setting(best)
