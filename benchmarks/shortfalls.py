"""A method that scores below a trivial baseline is a fault of ours, until its reason is known."""

from .harness import Row
from .tables import mean

BASELINES = {
    "micro_f1@20": ("majority class", "F1"),
    "auc": ("popularity", "link AUC"),
    "recall": ("popularity", "Recall@20"),
}
ROLE_BASELINES = {"accuracy": ("majority class", "accuracy")}
_TOLERANCE = 0.005
# They are in the tables to show that roles say nothing of links.
_NOT_FOR_PROXIMITY = ("HAWE", "CHAWE", "typed degrees", "majority class")

_BY_COSINE = (
    *(f"{name}{kind}" for name in ("ProNE", "Cleora", "DeepWalk") for kind in ("", ", tuned")),
    *("metapath2vec", "PyG MetaPath2Vec", "HDGI", "HeGAN"),
)
_GNNS = ("HAN", "HGT", "R-GCN")

# By graph and score: the methods, and why.
REASONS: dict[tuple[str, str], tuple[tuple[str, ...], str]] = {
    ("amazon", "auc"): (
        ("HDGI",),
        "It learns vectors for items alone, and a user gets the mean of its items'.",
    ),
    ("amazon", "recall"): (
        ("DeepWalk", "PyG MetaPath2Vec", "HDGI"),
        "A few users write many of the reviews, and a cosine does not favour them.",
    ),
    ("imdb", "auc"): (
        (*_BY_COSINE, *_GNNS, "TransE"),
        "Most of imdb's actors have one movie, so an actor's degree says more than the few paths "
        "to it. These methods have no term for it, and ours do.",
    ),
    ("imdb", "recall"): (
        _GNNS,
        "Without features they learn a free vector per node from very few links. Their validation "
        "score peaks within 40 epochs, so their F1 is near the majority's too.",
    ),
    ("noise", "auc"): (("Cleora",), "The mean includes imdb, where every peer is below it."),
}


def explained_shortfalls(
    dataset: str, methods: dict[str, list[Row]], for_roles: bool = False
) -> str:
    notes = ""
    for field, (baseline, title) in (ROLE_BASELINES if for_roles else BASELINES).items():
        if baseline not in methods:
            continue
        floor = mean(methods[baseline], field) - _TOLERANCE
        below = [
            name
            for name, rows in methods.items()
            if (for_roles or name not in _NOT_FOR_PROXIMITY)
            and field in rows[0]
            and mean(rows, field) < floor
        ]
        excused, reason = REASONS.get((dataset, field), ((), ""))
        if unexplained := [name for name in below if name not in excused]:
            raise ValueError(
                f"On {dataset}, the {title} of {unexplained} is below that of {baseline}. Mend "
                "the benchmark, or state the reason in benchmarks/shortfalls.py"
            )
        if below:
            notes += f"\n\nBelow {baseline} in {title}: {'; '.join(below)}. {reason}"
    return notes
