"""gensim on our walks. Only its training is timed, not the walks or their conversion to text."""

import numpy as np
import torch
from gensim.models import Doc2Vec, Word2Vec
from gensim.models.doc2vec import TaggedDocument
from torch import Tensor
from torch_geometric.data import HeteroData

from pyg_hetero_walks.graph import EdgeType, TypedGraph
from pyg_hetero_walks.sampler import AnonymousWalkSampler, WalkSampler

from .harness import Row, is_quick, measured


def _sentences(ids: Tensor) -> list[list[str]]:
    words = np.array([*map(str, range(int(ids.max()) + 1)), ""], object)
    return [list(filter(None, row)) for row in words[ids.numpy()].tolist()]


def skip_gram(
    data: HeteroData,
    dim: int,
    seed: int,
    row: Row,
    metapath: list[EdgeType] | None = None,
    window: int = 5,
    walks: int = 10,
) -> dict[str, Tensor]:
    """DeepWalk, or metapath2vec if given a metapath: one epoch over `walks` of 40 steps a node.

    A metapath starts at one type only, whose nodes then take the other types' walks too.
    """
    graph = TypedGraph(data)
    num_starts = len(graph.schema.global_ids(metapath[0][0] if metapath else None, None))
    per_start = round(walks * graph.schema.total_nodes / num_starts)
    nodes = WalkSampler(graph, 40, per_start, metapath=metapath, seed=seed).sample().node
    sentences = _sentences(nodes[torch.randperm(len(nodes))])
    with measured(row):
        model = Word2Vec(
            sentences,
            vector_size=dim,
            sg=1,
            window=window,
            negative=5,
            epochs=1,
            min_count=0,
            workers=torch.get_num_threads(),
            seed=seed,
        )
    vectors = torch.zeros(graph.schema.total_nodes, dim)
    vectors[list(map(int, model.wv.index_to_key))] = torch.from_numpy(model.wv.vectors)
    return graph.schema.split_by_type(vectors)


def hawe_reference(
    data: HeteroData, dim: int, seed: int, row: Row, kind: str, walk_length: int
) -> dict[str, Tensor]:
    """The HAWE authors' call of `Doc2Vec`, at the paper's settings."""
    sampler = AnonymousWalkSampler(data, walk_length, 1024, kind=kind, seed=seed)
    documents = [
        TaggedDocument(words, [i]) for i, words in enumerate(_sentences(sampler.sample_tokens()))
    ]
    with measured(row):
        model = Doc2Vec(
            documents,
            dm=1,
            dm_mean=0,
            hs=1,
            vector_size=dim,
            window=5,
            min_count=1,
            epochs=1 if is_quick() else 100,
            workers=torch.get_num_threads(),
            seed=seed,
        )
    return sampler.graph.schema.split_by_type(torch.from_numpy(model.dv.vectors))
