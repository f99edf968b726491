"""Rankings under the user's own ids, as Arrow tables."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor
from tqdm import tqdm

from ..checks import Embeddings, check_flag
from ..evaluation import Ranking, nearest_nodes, top_links
from .ids import NodeIds

Ids = Iterable[Any] | str | int | None


def similar(
    embeddings: Embeddings,
    ids: NodeIds,
    node_type: str,
    of: Ids = None,
    k: int = 10,
    *,
    among: str | None = None,
) -> pa.Table:
    """For the ids `of` (default: all), the `k` nearest nodes by cosine, of the type `among`.

    The columns are `source`, `rank`, `target` and `score`, with `source_name` and `target_name`
    where nodes have names. `to_pandas()` makes it a DataFrame.
    """
    rows = _rows(ids, node_type, of)
    ranking = nearest_nodes(embeddings, node_type, rows, k, among=among)
    return _table(ids, (node_type, among or node_type), rows, ranking)[0]


def recommend(
    model: Any,
    ids: NodeIds,
    edge_type: Any,
    of: Ids = None,
    k: int = 10,
    *,
    among: Ids = None,
    why: bool = False,
) -> pa.Table:
    """For the source ids `of` (default: all), the `k` best new links, in a table as `similar`'s.

    Args:
        model: A `LinkRanker`, or any model that `top_links` takes.
        among: The ids of the targets that may be suggested.
        why: Add a column with the path that carries most of each score. It needs a `LinkRanker`.
    """
    if check_flag("why", why) and not hasattr(model, "explain"):
        raise ValueError(f"Only LinkRanker can say why, not {type(model).__name__}")
    source, _, target = model.schema.edge_types[model.schema.edge_type_id(edge_type)]
    rows = _rows(ids, source, of)
    allowed = None if among is None else ids.rows(target, among)
    ranking = top_links(model, edge_type, rows, k, among=allowed)
    table, pairs = _table(ids, (source, target), rows, ranking)
    if not why:
        return table
    shown = {t: _Shown(own, ids.names.get(t)) for t, own in ids.items()}
    paths = (model.explain(*pair, k=1) for pair in tqdm(pairs.T.tolist(), "Why", delay=2))
    reasons = [found[0].text(shown) if found else "popular, or close" for found in paths]
    return table.append_column("why", pa.array(reasons, pa.string()))


class _Shown:
    """Each node's name, or else its id."""

    def __init__(self, ids: list[str], names: list[str] | None) -> None:
        self.ids, self.names = ids, names or ids

    def __getitem__(self, row: int) -> str:
        return self.names[row] or self.ids[row]


def _rows(ids: NodeIds, node_type: str, of: Ids) -> Tensor:
    if not isinstance(ids, NodeIds):
        raise ValueError("'ids' must be the NodeIds that from_tables or read_embeddings returned")
    rows = ids.rows(node_type, [] if of is None else of)
    return torch.arange(len(ids[node_type])) if of is None else rows


def _table(
    ids: NodeIds, types: tuple[str, str], rows: Tensor, ranking: Ranking
) -> tuple[pa.Table, np.ndarray]:
    """The table, and the two nodes of each of its rows."""
    found = ranking.node.cpu().numpy()
    query, place = np.nonzero(found >= 0)
    pairs = np.stack([rows.numpy()[query], found[query, place]])
    columns = {}
    for end, node_type, own in zip(("source", "target"), types, pairs, strict=True):
        columns[end] = _taken(ids[node_type], own)
        if node_type in ids.names:
            columns[f"{end}_name"] = _taken(ids.names[node_type], own)
        columns.setdefault("rank", pa.array(place + 1))
    columns["score"] = pa.array(ranking.score.float().cpu().numpy()[query, place])
    return pa.table(columns), pairs


def _taken(texts: list[str], rows: np.ndarray) -> pa.Array:
    if len(rows) < len(texts):
        return pa.array([texts[row] for row in rows.tolist()], pa.large_string())
    return pa.array(texts, pa.large_string()).take(rows)
