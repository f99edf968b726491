"""RFRL's options, and the way of training that follows from them."""

from dataclasses import asdict, dataclass, replace
from typing import Any

from ...checks import check_choice, check_flag, check_float, check_int, optional_int
from ...graph import Schema
from ..options import option
from ..spectral.proximity import ProximityOptions
from ..train.schedule import Recipe
from .batches import INTER, INTRA

# By `init`: the table's rate, the matrices' rate, and epochs. A good start needs only refining.
_EFFORT = {"spectral": (0.04, 2e-4, 1), "random": (0.1, 1e-3, 4)}
_BATCHES_PER_EPOCH = 24
_MIN_BATCH_SIZE = 64
_MAX_PAIRS_PER_BATCH = 2**18
_PAIRS_PER_EDGE_TYPE = 2**11
_FORMAT_1_DEFAULTS = {
    "walk_length": 40,
    "link_weight": 1.0,
    "weight_decay": 0.12,
    "smoothing_hops": 5,
}


@dataclass(frozen=True, kw_only=True)
class RFRLOptions(ProximityOptions):
    walk_length: int = option(20, check_int)
    walks_per_node: int = option(1, check_int)
    window: int = option(8, check_int)
    num_negative_samples: int = option(1, check_int)
    resample: bool = option(False, check_flag)
    link_negatives: str = option("node", check_choice, ("node", "relation"))
    link_weight: float = option(0.15, check_float, 1e6)
    adversarial_weight: float = option(0.05, check_float, 1e6)
    num_fake_samples: int | None = option(128, optional_int)
    noise_std: float = option(0.1, check_float, 1e3)
    weight_decay: float = option(0.08, check_float, 1e6)
    use_offsets: bool = option(True, check_flag)
    epochs_per_phase: int | None = option(None, optional_int)
    init: str = option("spectral", check_choice, ("spectral", "random"))
    smoothing_hops: int = option(3, check_int, 0, 100)

    def recipe(self, schema: Schema, num_starts: int) -> Recipe:
        pairs_per_start = (
            self.walks_per_node * self.walk_length * min(self.window, self.walk_length)
        )
        size = max(-(-num_starts // _BATCHES_PER_EPOCH), _MIN_BATCH_SIZE)
        # Every step updates every matrix, so many relations call for fewer, larger steps.
        max_pairs = max(_MAX_PAIRS_PER_BATCH, _PAIRS_PER_EDGE_TYPE * len(schema.edge_types))
        table_lr, matrix_lr, epochs = _EFFORT[self.init]
        return Recipe(
            table_lr,
            matrix_lr,
            batch_size=min(size, max(max_pairs // pairs_per_start, 1)),
            min_epochs=epochs,
            min_batches=epochs * _BATCHES_PER_EPOCH,
            min_rounds_per_epoch=12,
            phases=(INTRA, INTER),
            epochs_per_phase=self.epochs_per_phase,
        )

    def as_in_format_1(self, run: dict[str, Any]) -> "RFRLOptions | None":
        """The options of a stored run, if they differ from these only in that format's defaults."""
        former: dict[str, Any] = {
            name: value
            for name, value in _FORMAT_1_DEFAULTS.items()
            if run.get(name) == value and getattr(self, name) == getattr(RFRLOptions, name)
        }
        options = replace(self, **former)
        return options if all(run.get(k) == v for k, v in asdict(options).items()) else None
