"""Operators of classical machine learning."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from tosakit import symbolic as sym
from tosakit.numerics.dtypes import Array
from tosakit.onnx.lowerings.activations import probabilities
from tosakit.onnx.registry import choice, lowers, require_positive, require_rank
from tosakit.symbolic import Refusal, Value
from tosakit.symbolic.errors import Malformed
from tosakit.symbolic.types import FLOAT32, INT32, INT64

_IS_MEMBER = 6


@lowers("ai.onnx.ml::Binarizer")
def binarizer(x: Value, *, threshold: float = 0.0) -> Value:
    return sym.cast(sym.as_float32(x) > threshold, x.dtype)


@lowers("ai.onnx.ml::ArrayFeatureExtractor")
def array_feature_extractor(x: Value, indices: Value) -> Value:
    require_rank(1, or_more=True, X=x)
    return sym.take(sym.with_rank(x, 2), sym.reshape(indices, [indices.size]), -1)


@lowers("TfIdfVectorizer")
def tf_idf(
    x: Value,
    *,
    max_gram_length: int,
    max_skip_count: int,
    min_gram_length: int,
    mode: str,
    ngram_counts: Sequence[int],
    ngram_indexes: Sequence[int],
    pool_int64s: Sequence[int] = (),
    pool_strings: Sequence[str] = (),
    weights: Sequence[float] = (),
) -> Value:
    """Of integers. Each n-gram of the input is compared with each of the pool."""
    choice("mode", mode, "TF", "IDF", "TFIDF")
    require_positive(min_gram_length=min_gram_length)
    if x.rank not in (1, 2) or min(ngram_indexes, default=-1) < 0 or not ngram_counts:
        raise Malformed(f"it needs ngram_counts, ngram_indexes and a rank of 1 or 2, not {x}")
    rows, counts = sym.cast(sym.with_rank(x, 2), INT64), []
    for length, (start, end) in enumerate(pairwise([*ngram_counts, len(pool_int64s)]), 1):
        grams = sym.reshape(sym.constant(pool_int64s[start:end], INT64), (-1, length))
        is_wanted = min_gram_length <= length <= max_gram_length
        steps = min(max_skip_count + 1, rows.shape[1]) if length > 1 else 1
        zeros = sym.full((rows.shape[0], grams.shape[0]), 0, FLOAT32)
        found = (_occurrences(rows, grams, step + 1) for step in range(steps * is_wanted))
        counts.append(sum(found, zeros))
    pooled = sym.concat(counts, 1)
    (width,) = sym.affordable([max(ngram_indexes) + 1])
    if pooled.shape[1] != len(ngram_indexes) or len(weights) not in (0, len(ngram_indexes)):
        raise Malformed(f"ngram_indexes and weights must cover the {pooled.shape[1]} n-grams")
    if len(set(ngram_indexes)) < len(ngram_indexes):
        raise Refusal("several n-grams share an output")
    pooled = sym.minimum(pooled, 1) if mode == "IDF" else pooled
    pooled = pooled * np.asarray(weights) if weights and mode != "TF" else pooled
    sources = np.full(width, len(ngram_indexes))
    sources[list(ngram_indexes)] = range(len(ngram_indexes))
    result = sym.take(sym.pad(pooled, {1: (0, 1)}), sym.constant(sources), 1)
    return sym.reshape(result, (*x.shape[:-1], width))


def _occurrences(rows: Value, grams: Value, step: int) -> Value:
    """How often each row has each n-gram, with its items `step` apart."""
    places = max(rows.shape[1] - (grams.shape[1] - 1) * step, 0)
    windows = sym.take(rows, sym.iota(places, 0, 2) + sym.iota(grams.shape[1]) * step, 1)
    matches = sym.least(sym.equal(sym.unsqueeze(windows, 2), grams), [3])
    return sym.squeeze(sym.total(sym.as_float32(matches), [1]), 1, 3)


@lowers("ai.onnx.ml::TreeEnsemble")
def tree_ensemble(
    x: Value,
    *,
    leaf_targetids: Sequence[int],
    leaf_weights: Array,
    nodes_falseleafs: Sequence[int],
    nodes_falsenodeids: Sequence[int],
    nodes_featureids: Sequence[int],
    nodes_modes: Array,
    nodes_splits: Array,
    nodes_trueleafs: Sequence[int],
    nodes_truenodeids: Sequence[int],
    tree_roots: Sequence[int],
    aggregate_function: int = 1,
    membership_values: Array | None = None,
    n_targets: int = 1,
    nodes_hitrates: Array | None = None,
    nodes_missing_value_tracks_true: Sequence[int] = (),
    post_transform: int = 0,
) -> Value:
    """Sums and averages, then perhaps a softmax or a sigmoid. All trees are walked in step."""
    require_rank(2, X=x)
    require_positive(n_targets=n_targets, trees=len(tree_roots))
    if aggregate_function not in (0, 1) or post_transform not in (0, 1, 2):
        raise Refusal("tosakit has no lowering for its aggregate_function or post_transform")
    count, leaves = len(nodes_featureids), len(leaf_targetids)
    tracks = nodes_missing_value_tracks_true or [0] * count
    sides = (nodes_falsenodeids, nodes_falseleafs), (nodes_truenodeids, nodes_trueleafs)
    columns = nodes_modes, nodes_splits, tracks, *sides[0], *sides[1]
    if {np.shape(each) for each in columns} != {(count,)} or leaf_weights.shape != (leaves,):
        raise Malformed("its lists of nodes, or of leaves, differ in length")
    # The leaves are numbered after the nodes, and lead to themselves.
    children = np.array([np.add(ids, count * np.not_equal(is_leaf, 0)) for ids, is_leaf in sides])
    children = np.hstack([children, np.tile(count + np.arange(leaves), (2, 1))]).astype(INT64)
    features = sym.take(sym.promoted(x), sym.constant(nodes_featureids, INT64), 1)
    holds = _conditions(features, nodes_modes, nodes_splits, membership_values)
    holds |= sym.is_nan(features) & sym.constant(np.not_equal(tracks, 0))
    if_false, if_true = map(sym.constant, children)
    following = sym.where(sym.pad(holds, {1: (0, leaves)}), if_true, if_false)
    places = sym.expand(sym.constant(tree_roots, INT64), (x.shape[0], len(tree_roots)))
    for _ in range(_depth(children, tree_roots, count)):
        places = sym.take_along(following, places, 1)
    is_target = sym.equal(sym.constant(leaf_targetids, INT64), sym.iota(n_targets, 0, 2))
    scores = sym.where(is_target, sym.constant(leaf_weights, features.dtype), 0)
    reached = sym.take(sym.transpose(scores, (1, 0)), sym.cast(places, INT32) - count, 0)
    result = sym.squeeze((sym.total if aggregate_function else sym.mean)(reached, [1]), 1)
    if post_transform:
        result = (
            probabilities(result, 1) if post_transform == 1 else sym.function("SIGMOID", result)
        )
    return sym.demoted(result, x)


def _conditions(features: Value, modes: Array, splits: Array, members: Array | None) -> Value:
    """Whether each node's test holds for each sample."""
    listed = np.empty(0) if members is None else members.ravel().astype(float)
    sets = np.split(listed, np.flatnonzero(np.isnan(listed)))
    askers = np.flatnonzero(modes == _IS_MEMBER)
    if len(sets) < askers.size or not np.isin(modes, range(_IS_MEMBER + 1)).all():
        raise Malformed("nodes_modes has an unknown mode, or membership_values too few sets")
    table = np.full(sym.affordable((modes.size, max(1, *map(len, sets)))), np.nan)
    for node, values in zip(askers, sets, strict=False):
        table[node, : len(values)] = values
    is_member = sym.squeeze(sym.greatest(sym.equal(sym.unsqueeze(features, 2), table), [2]), 2)
    is_equal = sym.equal(features, splits)
    tests = features <= splits, features < splits, features >= splits, features > splits
    holds = is_member
    for mode, test in enumerate((*tests, is_equal, ~is_equal)):
        holds = sym.where(sym.constant(modes == mode), test, holds)
    return holds


def _depth(children: Array, roots: Sequence[int], count: int) -> int:
    if not np.isin(np.append(children, roots), range(children.shape[1])).all():
        raise Malformed("a tree leads to a node that does not exist")
    level = np.asarray(roots)
    for depth in range(count + 1):
        if not (level := np.unique(level[level < count])).size:
            return depth
        level = children[:, level].ravel()
    raise Malformed("a tree leads back to one of its own nodes")
