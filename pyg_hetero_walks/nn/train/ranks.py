"""Several processes, on `torch.distributed`. Every rank holds the whole graph and model."""

from collections.abc import Iterable
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor


class Ranks:
    """The default process group, or just this process if not `distributed`."""

    def __init__(self, distributed: bool) -> None:
        if distributed and not (dist.is_available() and dist.is_initialized()):
            raise ValueError(
                "distributed=True needs a process group. Start the script with torchrun and call "
                "torch.distributed.init_process_group first"
            )
        self.rank, self.size = (dist.get_rank(), dist.get_world_size()) if distributed else (0, 1)

    def require_agreement(self, facts: dict[str, Any]) -> None:
        everyone: list[Any] = [facts] * self.size
        if self.size > 1:
            dist.all_gather_object(everyone, facts)
        for name in facts:
            if any(other.get(name) != facts[name] for other in everyone):
                raise ValueError(
                    f"The ranks differ in their {name}. Give each the same graph, arguments and "
                    "seed, and a checkpoint path that all can read"
                )

    def copy_from_first(self, tensors: Iterable[Tensor]) -> None:
        """Rounding may differ between machines, so all go on from the first rank's values."""
        for tensor in tensors if self.size > 1 else ():
            dist.broadcast(tensor.detach(), 0)

    def add_up(self, tensor: Tensor) -> None:
        if self.size > 1:
            dist.all_reduce(tensor)

    def averaged(self, own: dict[Tensor, Any], table: Tensor) -> dict[Tensor, Any]:
        """Of `table`, whose gradient is sparse, only the rows that a rank touched are sent."""
        if self.size == 1:
            return own
        dense = {p: gradient for p, gradient in own.items() if p is not table}
        has_gradient = table.new_tensor([gradient is not None for gradient in dense.values()])
        pieces = [p.new_zeros(p.numel()) if g is None else g.flatten() for p, g in dense.items()]
        flat = torch.cat([*pieces, has_gradient])
        dist.all_reduce(flat)
        *sums, counts = flat.split([*map(len, pieces), len(dense)])
        for parameter, total, count in zip(dense, sums, counts.tolist(), strict=True):
            dense[parameter] = total.view_as(parameter) / self.size if count else None
        if table in own:
            rows, values = map(self._gather, (own[table]._indices()[0], own[table]._values()))
            dense[table] = torch.sparse_coo_tensor(
                rows[None], values / self.size, table.shape, check_invariants=False
            )
        return dense

    def _gather(self, part: Tensor) -> Tensor:
        sizes = torch.zeros(self.size, dtype=torch.long, device=part.device)
        sizes[self.rank] = len(part)
        dist.all_reduce(sizes)
        whole = part.new_empty(int(sizes.sum()), *part.shape[1:])
        for rank, piece in enumerate(whole.split(sizes.tolist())):
            dist.broadcast(piece.copy_(part) if rank == self.rank else piece, rank)
        return whole
