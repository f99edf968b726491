"""What each rank of test_distributed runs: python -m torch.distributed.run ... FOLDER DIE_AT"""

import os
import sys
from pathlib import Path

import torch
import torch.distributed as dist

from pyg_hetero_walks.datasets import planted_graph
from pyg_hetero_walks.nn import HAWE, RFRL
from pyg_hetero_walks.nn.hawe import vocabulary


def graph():
    return planted_graph(900, 400, 20, mixing=0.4, seed=0)


def main(folder, die_at):
    dist.init_process_group("gloo")
    # A small survey leaves most nodes to be shared out.
    vocabulary.MAX_ENTRIES, vocabulary.MIN_ENTRIES_PER_TYPE = 0, 1
    options = {"distributed": True, "progress": False}
    results = {"hawe": HAWE(graph(), 16, seed=0).fit(**options)()}
    results["whole"] = RFRL(graph(), 16, seed=0).fit(**options)()

    model, steps = RFRL(graph(), 16, seed=0), []
    loss = model.loss

    def dying_loss(batch):
        steps.append(None)
        if dist.get_rank() == 1 and len(steps) == die_at:
            os._exit(1)
        return loss(batch)

    model.loss = dying_loss
    results["resumed"] = model.fit(checkpoint=folder / "c.pt", checkpoint_seconds=0, **options)()
    torch.save(results | {"steps": len(steps)}, folder / f"{dist.get_rank()}.pt")
    dist.destroy_process_group()


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
