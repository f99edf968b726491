"""A model's options: one frozen dataclass, whose fields check themselves."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any

from ..checks import check_int, check_seed
from ..graph import GraphOptions

MAX_EMBEDDING_DIM = 8192


def option(default: Any, check: Callable[..., Any], *limits: Any) -> Any:
    """A field that keeps what `check(name, value, *limits)` returns."""
    return field(default=default, metadata={"check": lambda *named: check(*named, *limits)})


@dataclass(frozen=True, kw_only=True)
class Options:
    embedding_dim: int = option(128, check_int, 1, MAX_EMBEDDING_DIM)
    seed: int | None = option(None, lambda _, seed: check_seed(seed))

    def __post_init__(self) -> None:
        for own in fields(self):
            if check := own.metadata.get("check"):
                object.__setattr__(self, own.name, check(own.name, getattr(self, own.name)))

    def named(self, *names: str) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names}


class OptionsAsSignature:
    """Shows a model's options and those of `GraphOptions` as its keywords, to `help` and IDEs."""

    def __get__(self, model: Any, model_class: Any) -> inspect.Signature | None:
        if model is not None:
            return None
        _, *own, _ = inspect.signature(model_class.__init__).parameters.values()
        keywords: dict[str, inspect.Parameter] = {}
        for source in (model_class.Options, GraphOptions):
            keywords |= inspect.signature(source).parameters
        for name, default in getattr(model_class, "reading_defaults", {}).items():
            keywords[name] = keywords[name].replace(default=default)
        first = [keywords.pop(p.name, p).replace(kind=p.kind) for p in own]
        return inspect.Signature([*first, *keywords.values()])
