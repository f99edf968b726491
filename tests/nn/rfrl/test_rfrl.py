import numpy as np
import pytest
import torch
import torch.nn.functional as F

from benchmarks.graphs import GRAPHS
from benchmarks.planted import dense_graph
from benchmarks.proximity import PAPER
from pyg_hetero_walks.datasets import planted_graph
from pyg_hetero_walks.evaluation import (
    link_prediction,
    node_classification,
    node_clustering,
    split_links,
)
from pyg_hetero_walks.nn import RFRL
from pyg_hetero_walks.nn.rfrl import model as rfrl
from pyg_hetero_walks.nn.spectral import readout
from tests.helpers import BUYS, adjacency, shop, step_distribution
from tests.nn.models import fitted


def scrambled(data, **options):
    model = RFRL(data, 4, walk_length=5, seed=0, **options).double()
    for parameter in model.parameters():
        if parameter.requires_grad:
            parameter.data.normal_(0, 0.6)
    return model


def papers_losses(model, batch):
    """The discriminator's and the generator's loss, one sample at a time."""
    schema, d, g1, g2 = (
        model.schema,
        model.discriminators,
        model.intra_generator,
        model.inter_generator,
    )
    relations = sorted(set(schema.forward))

    def of_relation(matrices, edge_type):
        matrix = matrices[relations.index(schema.forward[edge_type])]
        return matrix if schema.forward[edge_type] == edge_type else matrix.t()

    def x_and_type(place):
        return model.embedding[batch.node[place]], schema.type_of(int(batch.node[place]))

    def project(matrices, place):  # equations 1 and 4
        x, node_type = x_and_type(place)
        return x @ matrices[node_type]

    def noisy(generator, vector, noise):  # 5 and 6, or 15 and 16
        vector = vector + generator.noise_std * noise.double()
        for weight, bias in zip(generator.layer_weight, generator.layer_bias, strict=True):
            vector = F.leaky_relu(vector @ weight + bias)
        return vector

    def sim(a, b):  # 3 and 13
        return torch.sigmoid(a @ b)

    loss_d = loss_g = 0
    for row, (i, group) in enumerate(zip(batch.anchor, batch.group.tolist(), strict=True)):
        f_i = project(d.type_projection, i)
        left = f_i if batch.phase == "intra" else f_i @ of_relation(d.relation_matrix, group)  # 11
        for j, sign in zip(batch.other[row], batch.sign[row], strict=True):
            if sign:  # the real terms of 10 and 18
                p = sim(left, project(d.type_projection, j))
                loss_d = loss_d - torch.log(p if sign > 0 else 1 - p)
        if batch.sign[row, 0] <= 0:
            continue
        j, noise = batch.other[row, 0], batch.noise[:, batch.fake.tolist().index(row)]
        f_j = project(d.type_projection, j)
        if batch.phase == "intra":
            fake_i, fake_j = (
                noisy(g1, project(g1.matrix, i), noise[0]),
                noisy(g1, project(g1.matrix, j), noise[1]),
            )
            loss_d = (
                loss_d
                - torch.log(1 - sim(f_i, fake_j.detach()))
                - torch.log(1 - sim(fake_i.detach(), f_j))
            )
            loss_g = loss_g - torch.log(
                sim(fake_i, fake_j) * sim(fake_i, f_i) * sim(fake_j, f_j)
            )  # 7 to 9
        else:
            fake = noisy(g2, project(g1.matrix, i) @ of_relation(g2.matrix, group), noise[0])  # 14
            loss_d = loss_d - torch.log(1 - sim(fake.detach(), f_j))
            loss_g = loss_g - torch.log(sim(fake, f_j))  # 17
    return loss_d, loss_g


@pytest.mark.parametrize("link_negatives", ["relation", "node"])
@pytest.mark.parametrize(
    "data", [shop(), planted_graph(16, 12, 4, seed=0)], ids=["few nodes", "many"]
)
def test_losses_and_gradients_are_the_papers(data, link_negatives):
    model = scrambled(data, **PAPER | {"epochs_per_phase": None, "link_negatives": link_negatives})
    batches = list(model.loader())
    assert [batch.phase for batch in batches] == ["intra", "inter"]
    for batch, generator in zip(
        batches, (model.intra_generator, model.inter_generator), strict=True
    ):
        loss_d, loss_g = papers_losses(model, batch)
        model.zero_grad()
        (loss := model.loss(batch) * batch.num_positives).backward()
        torch.testing.assert_close(loss, loss_d + loss_g)
        own = set(generator.parameters())
        for parameter in (p for p in model.parameters() if p.requires_grad):
            side = loss_g if parameter in own else loss_d
            (expected,) = torch.autograd.grad(side, parameter, retain_graph=True, allow_unused=True)
            torch.testing.assert_close(parameter.grad, expected)


def test_weight_decay_follows_visits_and_offsets_shift_logits():
    plain, decayed = (
        RFRL(shop(), 4, weight_decay=w, adversarial_weight=0, seed=0) for w in (0, 0.5)
    )
    batch = next(iter(plain.loader()))
    squares = plain.embedding[batch.node].square().sum(1)
    expected = 0.5 * squares.repeat_interleave(batch.visits).mean()
    torch.testing.assert_close(decayed.loss(batch) - plain.loss(batch), expected)

    plain.embedding.data.zero_()
    plain.discriminators.type_offset.data.fill_(2)
    expected = F.softplus(torch.tensor(-2.0)) + F.softplus(torch.tensor(2.0)) * (
        batch.sign < 0
    ).sum() / len(batch.sign)
    torch.testing.assert_close(plain.loss(batch), expected)


def test_the_papers_schedule_replays_its_walks_for_the_second_phase():
    loader = RFRL(planted_graph(30, 20, 4, seed=0), 4, epochs_per_phase=2, seed=0).loader()
    epochs = [next(iter(loader)) for _ in range(5)]
    assert [batch.phase for batch in epochs] == ["intra", "intra", "inter", "inter", "intra"]
    visits = [batch.visits.tolist() for batch in epochs]
    assert visits[:2] == visits[2:4] and visits[0] != visits[1] and visits[4] != visits[0]


@pytest.mark.parametrize("large_table", [2**25, 1])
def test_readout_is_a_dense_average_and_is_done_once(monkeypatch, large_table):
    monkeypatch.setattr(readout, "LARGE_TABLE", large_table)
    monkeypatch.setattr(rfrl, "LARGE_TABLE", large_table)
    model = RFRL(shop(), 20, bias=None, smoothing_hops=2, seed=0)
    model.discriminators.type_projection.data.normal_()
    step = torch.zeros(11, 11)
    for i, relations in adjacency(shop()).items():
        for (_, j), probability in step_distribution(relations).items():
            step[i, j] += probability
    types, linked = torch.tensor([0] * 5 + [1] * 4 + [2] * 2), step.any(1)

    def centred(x):
        own = (x[(types == t) & linked] for t in types)
        return (x - torch.stack([y.sum(0) / (len(y) + 1) for y in own])) * linked[:, None]

    f = centred(
        torch.einsum("nd,nde->ne", model.embedding, model.discriminators.type_projection[types])
    )
    expected = centred((step @ f + step @ step @ f) / 2)
    torch.testing.assert_close(torch.cat(list(model.embeddings().values())), expected.detach())
    weight, parameters = (
        torch.randn(11, 20),
        [model.embedding, model.discriminators.type_projection],
    )
    torch.testing.assert_close(
        *(torch.autograd.grad(z, parameters, weight) for z in (model(), expected))
    )

    monkeypatch.setattr(rfrl, "smoothed_projection", None)
    assert all(len(model(name)) for name in ("user", "item", "tag"))


def test_it_learns_communities_and_links_from_a_random_start():
    data = planted_graph(600, 300, 20, seed=0)
    split = split_links(data, BUYS)
    model = fitted(RFRL(split.train, 32, init="random", smoothing_hops=0, seed=0), None)
    assert node_classification(model.embeddings(), "user", data["user"].y)["accuracy"].mean > 0.9
    assert link_prediction(model.score, split)["auc"].mean > 0.7


def test_score_checks_its_input_and_passes_gradients():
    model = RFRL(shop(), 4, seed=0)
    model.score("buys", torch.tensor([[0, 4], [1, 3]])).sum().backward()
    assert (
        model.discriminators.relation_matrix.grad[0].any() and model.embedding.grad.isfinite().all()
    )
    assert model.score(BUYS, torch.empty(2, 0, dtype=torch.long)).shape == (0,)
    with pytest.raises(ValueError, match="id 4.*'item' has 4 nodes"):
        model.score(BUYS, torch.tensor([[0], [4]]))


def test_training_gains_on_its_start_on_the_published_graphs(real_dataset):
    gains = []
    for name in ("yelp", "acm", "aminer", "imdb"):
        data, graph = real_dataset(name)[0], GRAPHS[name]
        split = split_links(data, graph.hidden)
        model = RFRL(split.train, 64, seed=0)

        def scores(model=model, data=data, graph=graph, split=split):
            labelled = (model.embeddings(), graph.labelled, data[graph.labelled].y)
            return np.array(
                [
                    node_classification(*labelled, repeats=3)["micro_f1"].mean,
                    node_clustering(*labelled, repeats=2)["nmi"].mean,
                    link_prediction(model.score, split, num_negatives=1)["auc"].mean,
                ]
            )

        start = scores()
        fitted(model, None)
        gains.append(scores() - start)
    assert (np.mean(gains, axis=0) > 0.001).all() and np.min(gains, axis=0)[0] > -0.005


def test_training_keeps_faint_communities_of_a_dense_graph():
    data = dense_graph(1000, degree=300, ratio=2)
    z = fitted(RFRL(data, 64, seed=0), None).embeddings()
    assert node_clustering(z, "user", data["user"].y, repeats=1)["nmi"].mean > 0.9


def test_a_type_of_two_nodes_gives_no_pairs():
    batch = next(iter(RFRL(shop(), 4, seed=0).loader()))
    assert batch.phase == "intra" and set(batch.group.tolist()) == {0, 1}
