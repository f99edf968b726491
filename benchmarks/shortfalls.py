"""A method that scores below a trivial baseline is a fault of ours, until its reason is known."""

from .harness import Row
from .tables import mean

BASELINES = {"micro_f1@20": ("majority class", "F1"), "auc": ("popularity", "link AUC")}
_TOLERANCE = 0.005
# They are in the tables to show that roles say nothing of links.
_NOT_FOR_PROXIMITY = ("HAWE", "CHAWE", "typed degrees", "majority class")

# By graph and score: the methods, and why.
REASONS: dict[tuple[str, str], tuple[tuple[str, ...], str]] = {
    ("imdb", "auc"): (
        ("ProNE", "Cleora", "DeepWalk", "PyG MetaPath2Vec", "TransE", "HDGI", "HAN", "HGT"),
        "Most of imdb's actors have one movie, so an actor's degree says more than the few paths "
        "to it. These methods have no term for it, and ours do.",
    ),
}


def explained_shortfalls(dataset: str, methods: dict[str, list[Row]]) -> str:
    notes = ""
    for field, (baseline, title) in BASELINES.items():
        if baseline not in methods:
            continue
        floor = mean(methods[baseline], field) - _TOLERANCE
        below = [
            name
            for name, rows in methods.items()
            if name not in _NOT_FOR_PROXIMITY and field in rows[0] and mean(rows, field) < floor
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
