"""Random numbers from a model's own generator. torch's global one is shared by all threads."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import init
from torch.overrides import TorchFunctionMode

_INITIALISERS = (
    Tensor.uniform_,
    Tensor.normal_,
    init.uniform_,
    init.normal_,
    init.kaiming_uniform_,
)


class InitialisersFrom(TorchFunctionMode):
    """Hands a generator to the `reset_parameters` of torch's and PyG's layers, which take none.

    It holds for the calling thread alone.
    """

    def __init__(self, key: int) -> None:
        super().__init__()
        self.generator = torch.Generator().manual_seed(key)

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        own = {"generator": self.generator} if func in _INITIALISERS else {}
        return func(*args, **(kwargs or {}) | own)


def dropout(x: Tensor, share: float, generator: torch.Generator | None) -> Tensor:
    if share == 0:
        return x
    # Four 16-bit numbers from each draw are several times faster than `bernoulli_`.
    bits = torch.empty(-(-x.numel() // 4), dtype=torch.long, device=x.device)
    numbers = bits.random_(-(2**63), None, generator=generator).view(torch.int16)[: x.numel()]
    is_kept = numbers.view(x.shape) >= round(2**16 * (share - 0.5))
    return x * is_kept.to(x.dtype).div_(1 - share)
