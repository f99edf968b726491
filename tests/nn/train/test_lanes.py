import signal
import subprocess
import sys
import threading

import pytest
import torch

from pyg_hetero_walks.datasets import planted_graph
from pyg_hetero_walks.evaluation import node_classification
from pyg_hetero_walks.nn import RFRL
from pyg_hetero_walks.nn.ops import stored_gradient
from tests.nn.models import MODELS, assert_same_vectors, fitted

DATA = planted_graph(60, 30, 8, seed=0)
# 25 batches, so that rounds cross the end of an epoch and the last one is short.
BATCH_SIZE = 4
trained_by_steps = pytest.mark.parametrize("name", ["rfrl", "hawe-sgd"])


@trained_by_steps
def test_two_lanes_equal_a_plain_loop_over_pairs_of_batches(name):
    model = MODELS[name](DATA)
    optimizer, loader = model.optimizer(), model.loader(BATCH_SIZE)
    batches, phases = [batch for _ in range(3) for batch in loader], len(loader) // 25
    for first in range(0, len(batches), 2 * phases):
        for phase in range(phases):
            gradients = []
            for batch in batches[first + phase : first + 2 * phases : phases]:
                optimizer.zero_grad()
                model.loss(batch).backward()
                gradients.append([stored_gradient(p) for p in model.parameters()])
            for own in gradients:
                for parameter, gradient in zip(model.parameters(), own, strict=True):
                    parameter.grad = gradient
                optimizer.step()

    in_lanes = MODELS[name](DATA)
    torch.set_num_threads(2)
    fitted(in_lanes, 3, batch_size=BATCH_SIZE)
    assert torch.get_num_threads() == 2
    torch.set_num_threads(1)
    assert_same_vectors(in_lanes, model)


def failing_from(model, call, fail):
    loss, calls, lock = model.loss, [], threading.Lock()

    def counting(batch):
        with lock:
            calls.append(batch)
            if len(calls) == call:
                fail()
        return loss(batch)

    model.loss = counting


@trained_by_steps
@pytest.mark.parametrize("by_ctrl_c", [True, False])
def test_lanes_resume_to_the_same_result_and_leave_no_threads(name, by_ctrl_c, tmp_path):
    torch.set_num_threads(2)
    options = {"batch_size": BATCH_SIZE, "checkpoint": tmp_path / "c.pt", "checkpoint_seconds": 0}
    model = MODELS[name](DATA)
    failing_from(model, 9, lambda: signal.raise_signal(signal.SIGINT) if by_ctrl_c else 1 / 0)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt if by_ctrl_c else ZeroDivisionError):
        fitted(model, 2, **options)
    signal.signal(signal.SIGINT, before)
    assert torch.get_num_threads() == 2
    assert not [t for t in threading.enumerate() if t.name.startswith("ThreadPoolExecutor")]
    assert torch.load(tmp_path / "c.pt")["progress"]["step"] < 16

    whole = fitted(MODELS[name](DATA), 2, batch_size=BATCH_SIZE)
    assert_same_vectors(fitted(MODELS[name](DATA), 2, **options), whole)


def test_lanes_finish_a_checkpoint_from_the_middle_of_a_batch(tmp_path):
    options = {"batch_size": BATCH_SIZE, "checkpoint": tmp_path / "c.pt", "checkpoint_seconds": 0}
    failing_from(model := MODELS["rfrl"](DATA), 4, lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        fitted(model, 1, **options)
    torch.set_num_threads(2)
    fitted(MODELS["rfrl"](DATA), 1, **options)
    assert torch.load(tmp_path / "c.pt")["progress"]["step"] == 50


def test_four_lanes_learn_from_a_random_start():
    torch.set_num_threads(4)
    data = planted_graph(600, 300, 20, seed=0)
    model = fitted(RFRL(data, 32, init="random", smoothing_hops=0, seed=0), 2, batch_size=19)
    assert node_classification(model.embeddings(), "user", data["user"].y)["accuracy"].mean > 0.9


LANES_ON_SHARED_PARAMETERS = """
import faulthandler
import torch
from pyg_hetero_walks.nn.train.lanes import Objective, side_by_side

class WithTheGil(torch.autograd.Function):
    forward = staticmethod(lambda ctx, parameter: torch.zeros(1))

parameters = [torch.nn.Parameter(torch.ones(1)) for _ in range(2)]

def loss(batch):
    for parameter in parameters * 20:
        WithTheGil.apply(parameter) if batch % 2 else parameter.neg()
    return sum(parameter.sum() for parameter in parameters)

torch.set_num_threads(4)
torch.set_grad_enabled(False)
faulthandler.dump_traceback_later(120, exit=True)
objective = Objective(lambda: range(1000), loss, parameters)
print(len(list(side_by_side(objective, iter(range(1000)), 4, 1))))
"""


def test_lanes_that_reach_a_parameter_together_do_not_deadlock():
    """torch's operations release the GIL and custom functions keep it. A hang needs both."""
    command = [sys.executable, "-c", LANES_ON_SHARED_PARAMETERS]
    finished = subprocess.run(command, capture_output=True, text=True, check=False)
    assert finished.stdout.strip() == "1000", finished.stderr
