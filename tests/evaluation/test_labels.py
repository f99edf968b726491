import pytest
import torch
import torch.nn.functional as F
from sklearn.kernel_ridge import KernelRidge

from pyg_hetero_walks.evaluation import labels, node_classification
from pyg_hetero_walks.evaluation.labels import Kernel, Space, predict_labels


def blobs(count=300, noise=0.3):
    y = torch.arange(count) % 3
    return F.one_hot(y, 8) + noise * torch.randn(count, 8), y


def test_left_out_predictions_are_those_of_fits_without_each_node():
    x, y = blobs(20)
    targets, gram = F.one_hot(y).float(), Space(Kernel(), x)(x)
    left_out = labels._trial(Kernel(), x, targets, [0.3]).left_out
    for i in range(20):
        rest = torch.arange(20) != i
        ridge = KernelRidge(alpha=0.3, kernel="precomputed").fit(gram[rest][:, rest], targets[rest])
        assert left_out[i].tolist() == pytest.approx(ridge.predict(gram[[i]][:, rest])[0], abs=1e-3)


@pytest.mark.parametrize("num_labels", [3, 30, 240])
@pytest.mark.parametrize("landmarks", [2048, 20])
def test_a_few_labels_give_every_node_its_class(num_labels, landmarks, monkeypatch):
    monkeypatch.setattr(labels, "_MAX_LANDMARKS", landmarks)
    x, y = blobs(noise=0.15)
    is_known = torch.arange(300) < num_labels
    probabilities = predict_labels({"a": x}, "a", y.where(is_known, -1))
    torch.testing.assert_close(probabilities.sum(1), torch.ones(300))
    assert (probabilities.argmax(1) == y).float().mean() > 0.93
    for mask in (is_known, is_known.nonzero().squeeze(1)):
        wrong_elsewhere = y.where(is_known, 0)
        assert torch.equal(predict_labels({"a": x}, "a", wrong_elsewhere, mask), probabilities)


def test_a_half_of_noise_gets_little_weight_and_probabilities_are_honest():
    x, y = blobs(3000, 0.5)
    known = y.where(torch.arange(3000) < 300, -1)
    alone, drowned = (
        predict_labels({"a": z}, "a", known)[300:].max(1)
        for z in (x, torch.cat([50 * torch.randn(3000, 8), x], dim=1))
    )
    accuracy = [float((found.indices == y[300:]).float().mean()) for found in (alone, drowned)]
    assert accuracy[1] > accuracy[0] - 0.04
    assert float(alone.values.mean()) == pytest.approx(accuracy[0], abs=0.05)


def test_lengths_count_where_they_hold_the_classes():
    y = torch.arange(200) % 2
    x = (1 + 3 * y + 0.3 * torch.randn(200)).unsqueeze(1).expand(200, 4)
    assert torch.equal(predict_labels({"a": x}, "a", y, torch.arange(40)).argmax(1), y)


def test_several_labels_a_node():
    y = (torch.rand(400, 3) < 0.4).float()
    z, train, test = (
        {"a": F.pad(y - 0.4 + 0.1 * torch.randn(400, 3), (0, 3))},
        *torch.arange(400).chunk(2),
    )
    assert ((predict_labels(z, "a", y, train) > 0.5) == y)[test].float().mean() > 0.97
    assert node_classification(z, "a", y, masks=(train, test))["accuracy"].mean > 0.97
    assert node_classification(z, "a", y, repeats=2)["macro_f1"].mean > 0.97


def test_scores_of_several_labels_by_hand():
    x = torch.tensor([[1.0, 0], [0, 1]]).repeat(6, 1)
    y = x.clone()
    y[-1] = 1
    scores = node_classification({"a": x}, "a", y, masks=(torch.arange(10), torch.tensor([10, 11])))
    expected = {"accuracy": 1 / 2, "micro_f1": 4 / 5, "macro_f1": (2 / 3 + 1) / 2}
    assert {name: score.mean for name, score in scores.items()} == pytest.approx(expected)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([0, 0, -1], "two classes"),
        ([0.5, 1, 0], "integer"),
        ([[0, 2]] * 3, "0s and 1s"),
        ([0, 1], "2 nodes"),
    ],
)
def test_bad_labels(y, message):
    with pytest.raises(ValueError, match=message):
        predict_labels({"a": torch.eye(3)}, "a", torch.tensor(y))
