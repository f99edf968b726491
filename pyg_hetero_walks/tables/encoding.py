"""From the columns of a node table to features, through scikit-learn's encoders.

What an encoder has learned is kept as plain values, so that a result folder holds no pickle.
"""

import unicodedata
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from .names import is_id_name, plain
from .source import Source, recoded
from .values import DATE, is_blank, is_no_number, is_numeric, matches, numbers, seconds

Encoding = dict[str, dict[str, Any]]
KINDS = ("number", "date", "category", "text")

_MAX_CATEGORIES = 128
_MAX_WORDS = 4096
_TEXT_WIDTH = 64
_MAX_TEXTS = 50_000
# In a smaller table, a value that occurs once may still be a category or a word.
_MANY_ROWS = 10
_LIKE_A_NUMBER = (
    r"^[-+\x{2212}(]?[$€£]?(\d{1,3}([,.' \x{a0}\x{202f}]\d{3})+|\d*)[.,]?\d+([eE][-+]?\d+)?"
    r" ?[-%)$€£]?$"
)
_ADVICE = ". To read the column otherwise or leave it out, list the features (--features)"


def kind_of(source: Source, column: int, is_chosen: bool) -> str | None:
    """One of `KINDS`. Unless the user chose them, ids, URLs and constant text get None."""
    name, values = source.headers[column], source.values(column)
    if not is_chosen and (is_id_name(name) or plain(name) in ("index", "level0")):
        return None
    if is_numeric(values):
        return "number" if is_chosen or values.null_count < len(values) else None
    coded = source.text(column)
    text = coded.dictionary
    counts = np.bincount(coded.indices.to_numpy(), minlength=len(text)) * ~is_no_number(text)
    total, distinct = counts.sum(), np.count_nonzero(counts)

    def share(pattern: str) -> float:
        return counts[matches(text, pattern)].sum() / max(total, 1)

    if share(DATE) > 0.5:
        return "date"
    # Leading zeros mark codes, such as postcodes.
    if share(_LIKE_A_NUMBER) > 0.5 and not share(r"^0\d+$"):
        return "number"
    is_varied = distinct > min(total / 2, _MAX_CATEGORIES)
    if share(r"\w\|\w") > 0.1 or (is_varied and share(r"\S[\s,;]+\S") > 0.3):
        return "text"
    are_ids = distinct > 0.9 * total and (total >= _MANY_ROWS or share(r"[\d@]") > 0.5)
    if not is_chosen and (
        distinct < 1 + (total == len(coded)) or are_ids or share(r"^(\w+://|www\.)") > 0.5
    ):
        return None
    return "category"


def fit_encoding(source: Source, kinds: Mapping[int, str]) -> Encoding:
    if len({source.headers[column] for column in kinds}) < len(kinds):
        raise ValueError(f"{source.name} has two feature columns of one name. Rename one")
    encoding = {}
    for column, kind in kinds.items():
        fit = {"category": _fit_categories, "text": _fit_text}.get(kind, _fit_numbers)
        if (state := fit(source, column, kind)) is not None:
            encoding[source.headers[column]] = {"kind": kind, **state}
    # A complete table of numbers is the user's own `x`, and keeps its values.
    if all(state["kind"] == "number" and not state["has_gaps"] for state in encoding.values()):
        for state in encoding.values():
            if state["fits_float32"]:
                state |= {"shift": 0.0, "scale": 1.0}
    return encoding


def encode(source: Source, encoding: Encoding) -> list[tuple[np.ndarray, np.ndarray | slice]]:
    """For each encoded column, a table of features and the row of it that each node has."""
    blocks: list[tuple[np.ndarray, np.ndarray | slice]] = []
    for name, state in encoding.items():
        column = source.column(name)
        if state["kind"] in ("number", "date"):
            values = _measured(source, column, state["kind"], state["day_format"])[0]
            gaps = np.isnan(values)
            scaled = (np.where(gaps, state["mean"], values) - state["shift"]) / state["scale"]
            blocks.append((np.stack([scaled, gaps][: 1 + state["has_gaps"]], 1), slice(None)))
        elif state["kind"] == "category":
            coded, known = _folded(source, column), state["categories"]
            one_hot = OneHotEncoder(categories=[known], handle_unknown="ignore", dtype=np.float32)
            table = one_hot.fit_transform(np.array([*known, ""], object)[:, None]).toarray()
            place = pc.index_in(coded.dictionary, pa.array(known, pa.large_string()))
            blocks.append((table, place.fill_null(len(known)).take(coded.indices).to_numpy()))
        else:
            coded, tf_idf = _folded(source, column), _vectorizer(vocabulary=state["words"])
            tf_idf.idf_ = np.array(state["idf"])
            found = tf_idf.transform([*coded.dictionary.to_pylist(), ""])
            basis = state["basis"]
            table = found.toarray() if basis is None else found @ np.array(basis, np.float32).T
            blocks.append((table, coded.indices.to_numpy()))
    return blocks


def _measured(
    source: Source, column: int, kind: str, day_format: str | None
) -> tuple[np.ndarray, str | None]:
    if kind == "date":
        return seconds(source, column, day_format, _ADVICE)
    return numbers(source, column, advice=_ADVICE), None


def _fit_numbers(source: Source, column: int, kind: str) -> dict[str, Any] | None:
    values, day_format = _measured(source, column, kind, None)
    known = values[~np.isnan(values)]
    if not len(known):
        return None
    scaler = StandardScaler().fit(known[:, None])
    mean, scale = float(scaler.mean_[0]), float(scaler.scale_[0])
    error = np.abs(known - known.astype(np.float32)).max()
    return {
        "mean": mean,
        "shift": mean,
        "scale": scale,
        "has_gaps": len(known) < len(values),
        "fits_float32": bool(error < min(1, 1e-4 * scale)),
        "day_format": day_format,
    }


def _folded(source: Source, column: int) -> pa.DictionaryArray:
    """In lower case and plain letters, with "" for a missing value."""
    coded = source.text(column)
    text = pc.if_else(is_blank(coded.dictionary), "", coded.dictionary)
    folded = [unicodedata.normalize("NFKC", t).casefold().rstrip(".") for t in text.to_pylist()]
    return recoded(coded, pa.array(folded, pa.large_string()))


def _fit_categories(source: Source, column: int, kind: str) -> dict[str, Any] | None:
    coded = _folded(source, column)
    counts = zip(np.bincount(coded.indices.to_numpy()), coded.dictionary.to_pylist(), strict=True)
    common = sorted((-count, name) for count, name in counts if name)[:_MAX_CATEGORIES]
    if len(source) >= _MANY_ROWS:
        common = [(count, name) for count, name in common if count < -1] or common
    return {"categories": sorted(name for _, name in common)} if common else None


def _vectorizer(**options: Any) -> TfidfVectorizer:
    return TfidfVectorizer(dtype=np.float32, sublinear_tf=True, **options)


def _fit_text(source: Source, column: int, kind: str) -> dict[str, Any] | None:
    texts = _folded(source, column)[:: -(-len(source) // _MAX_TEXTS) or 1].to_pylist()
    tf_idf = _vectorizer(min_df=1 + (len(texts) >= _MANY_ROWS), max_features=_MAX_WORDS)
    try:
        found = tf_idf.fit_transform(texts)
    except ValueError:  # No word occurs twice.
        return None
    basis = None
    if found.shape[1] > _TEXT_WIDTH:
        basis = TruncatedSVD(_TEXT_WIDTH, random_state=0).fit(found).components_.tolist()
    words = tf_idf.get_feature_names_out().tolist()
    return {"words": words, "idf": tf_idf.idf_.tolist(), "basis": basis}
