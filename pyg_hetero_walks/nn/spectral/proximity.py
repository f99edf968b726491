"""What the models of proximity share: features, the link score and new nodes."""

from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from ...checks import check_flag, check_float, check_int
from ...graph import EdgeType, GraphInput, TypedGraph
from ...graph.extension import ids_in_extension, ids_of_old_nodes, with_removed_links
from ...graph.fingerprint import Fingerprint, other_graph
from ...graph.read import read_features
from ...graph.typed_graph import require_edges
from ...kernels.threads import own_torch
from ...sampler.keys import derive_key
from ...sampler.transitions import Bias, check_bias, free_steps
from ..base import LinkModel, Successor, WalkModel
from ..io import Saved, read_graph
from ..ops import fill_uniform
from ..options import Options, option
from .features import FeatureEncoder
from .fold_in import fold_in_
from .link_score import LinkScore, log_popularity
from .solve import Modes
from .walk_operator import WalkOperator

_ALIGNED_ROWS = 2**14
# Past any of these a graph has changed too much for a few steps, and is solved in full.
_MIN_AGREEMENT = 0.85
_MAX_NEW_SHARE = 0.25
_MAX_UNREACHED_SHARE = 0.01


@dataclass(frozen=True, kw_only=True)
class ProximityOptions(Options):
    use_features: bool = option(False, check_flag)
    bias: Bias = option("balanced", lambda _, bias: check_bias(bias))  # noqa: RUF009
    bias_strength: float = option(0.4, check_float, 1)


class ProximityModel(WalkModel, LinkModel):
    """Its vectors hold the table's columns, then those of the features."""

    def _build(self) -> None:
        options, dim = self.options, self.embedding_dim
        self.steps = free_steps(self.graph, options.bias, options.bias_strength)
        feature_dim = check_int("embedding_dim", dim, 2) // 2 if options.use_features else 0
        self._build_table(dim - feature_dim, self.steps.isolated())
        self.features = FeatureEncoder(len(self.embedding), feature_dim) if feature_dim else None
        self._in_degrees: dict[int, Tensor] = {}
        self._popularities: dict[int, Tensor] = {}

    def _start(self, data: Any) -> None:
        if self.features is not None:
            generator = torch.Generator().manual_seed(self.clock.key)
            self.features.fit(read_features(data), self.schema, self.steps, generator)

    def link_score(self, relation: int) -> LinkScore:
        if relation not in self._popularities:
            is_isolated = self.isolated(self.schema.edge_types[relation][2]).cpu().numpy()
            degree = self._in_degree(relation).cpu().numpy()
            self._popularities[relation] = log_popularity(degree, is_isolated)
        popularity = self._popularities[relation].to(self.embedding)
        return LinkScore(self._relation_matrix(relation), self.embedding.size(1), popularity)

    def _relation_matrix(self, relation: int) -> Tensor | None:
        return None

    def _link_tables(
        self, relation: int, sources: Tensor, targets: Tensor
    ) -> tuple[Tensor, Tensor]:
        return self.link_score(relation).tables(sources, targets)

    def _modes(self) -> Modes:
        """The solve, which starts from the table and may overwrite it."""
        x = self.embedding.detach().to(torch.promote_types(self.embedding.dtype, torch.float32))
        return Modes(x, WalkOperator(self.steps, self.schema, x))

    def _in_degree(self, relation: int) -> Tensor:
        if relation not in self._in_degrees:
            self._in_degrees[relation] = torch.from_numpy(self.graph.in_degree(relation)).int()
        return self._in_degrees[relation]

    @own_torch()
    @torch.no_grad()
    def embed(self, data: GraphInput, *, fill_isolated: bool = False) -> dict[str, Tensor]:
        """Vectors for a grown graph: the fitted one with nodes appended and edges added.

        Old nodes keep their vectors, and a new node gets the mean of its neighbours'. One that no
        path ties to an old node gets zero, apart from what its features give.

        Args:
            fill_isolated: Also place old nodes that were isolated and now have edges.
        """
        self.require_graph("embed new nodes")
        graph = read_graph(data, self.graph)
        old = torch.from_numpy(ids_in_extension(self.graph, graph)).to(self.embedding.device)
        vectors = self.embedding.new_zeros(graph.schema.total_nodes, self.embedding_dim)
        vectors[old] = fitted = self.all_vectors()
        known = np.zeros(len(vectors), np.bool_)
        known[old[~self.is_isolated].cpu().numpy()] = True
        steps = free_steps(graph, self.options.bias, self.options.bias_strength)
        fold_in_(vectors, known, steps)
        if self.features is not None:
            from_features = self.features.encode(read_features(data), graph.schema, steps)
            vectors = self.features.joined(
                vectors[:, : self.embedding.size(1)], from_features.to(vectors)
            )
        kept = ~self.is_isolated if check_flag("fill_isolated", fill_isolated) else slice(None)
        vectors[old[kept]] = fitted[kept]
        return graph.schema.split_by_type(vectors)

    @own_torch()
    @torch.no_grad()
    def refit(self, data: GraphInput, *, progress: bool = True) -> Self:
        """A new model for a changed graph, which starts from this one and stays in its space.

        Nodes may have been appended to each type, and edges added or removed.
        """
        graph = read_graph(data, self.graph)
        require_edges(graph)
        rows = torch.from_numpy(ids_of_old_nodes(self.schema, graph.schema)).to(self.device)

        def fill(model: Self) -> None:
            model.to(self.embedding)
            model.clock.key = derive_key(self.clock.key, "refit")
            model.former_links = with_removed_links(self.former_links, self.graph, graph)
            if self.features is not None and model.features is not None:
                model.features.inherit(
                    self.features, read_features(data), graph.schema, model.steps
                )
            model._inherit(self, rows, progress)

        return type(self)(Successor(graph, fill), **asdict(self.options))

    def _inherit(self, old: Self, rows: Tensor, progress: bool) -> None:
        """Takes its values from `old`, whose nodes are `rows` here."""
        raise NotImplementedError

    def _modes_after(self, old: Self, rows: Tensor) -> tuple[Modes, Tensor, Tensor]:
        """This graph's modes, read out in the space of `old`, and what `align` took for that."""
        table, linked = self.embedding.detach(), ~self.is_isolated
        vectors = old.all_vectors()[:, : table.size(1)]
        table.zero_().index_copy_(0, rows, vectors)
        is_new = linked & ~table.any(1)
        if is_new.any():
            fold_in_(table, (~is_new & linked).cpu().numpy(), self.steps)
        unreached = is_new.nonzero().squeeze(1)
        unreached = unreached[~table[unreached].any(1)]
        noise = table.new_empty(len(unreached), table.size(1))
        fill_uniform(noise, table.size(1) ** -0.5, torch.Generator().manual_seed(self.clock.key))
        table[unreached] = noise

        kept = (~old.is_isolated & linked[rows]).nonzero().squeeze(1)
        kept = kept[:: len(kept) // _ALIGNED_ROWS + 1]
        modes, rows = self._modes(), rows[kept]
        target = F.normalize(vectors[kept].to(modes.x))
        modes.refresh().read_out().align(target, rows)
        if not (
            F.cosine_similarity(modes.x[rows], target).mean() >= _MIN_AGREEMENT
            and is_new.sum() <= _MAX_NEW_SHARE * linked.sum()
            and len(unreached) <= _MAX_UNREACHED_SHARE * linked.sum()
        ):
            modes.solve().read_out().align(target, rows)
        return modes, target, rows

    def _with_features(self, structure: Tensor, rows: Tensor | slice = slice(None)) -> Tensor:
        if self.features is None:
            return structure
        return self.features.joined(structure, self.features.vectors[rows])

    def _graph_summary(self) -> dict[str, Any]:
        in_degrees = {i: self._in_degree(i) for i in set(self.schema.same_as)}
        return super()._graph_summary() | {"in_degrees": in_degrees}

    def _restore(self, saved: Saved) -> None:
        super()._restore(saved)
        for relation, degree in saved.summary["in_degrees"].items():
            if self.graph.num_edges and not torch.equal(degree, self._in_degree(relation)):
                raise other_graph(f"links of {self.schema.edge_types[relation]}")
        self._in_degrees = saved.summary["in_degrees"]
        if self.features is not None and isinstance(saved.data, Data | HeteroData):
            self.features.require_same(read_features(saved.data), self.schema, self.steps)

    def _fingerprint(self) -> Fingerprint:
        return super()._fingerprint() | ({} if self.features is None else self.features.fingerprint)

    def _has_links_of(self, train: TypedGraph, edge_type: EdgeType) -> bool:
        if "links" in self._fingerprint():
            return super()._has_links_of(train, edge_type)
        # Format 1 has only the degrees.
        degree = torch.from_numpy(train.in_degree(train.schema.edge_type_id(edge_type))).int()
        return torch.equal(degree, self._in_degree(self.schema.edge_type_id(edge_type)))
