"""Turns walks into anonymous patterns, and patterns into tokens and counts.

Patterns are int16 arrays shaped [channel, position, walk], padded with -1. Walks come last so
that the inner loops run over many walks at once in SIMD lanes.
"""

import numpy as np
from numba import uint64

from .jit import Array, kernel, prefetch, random_bits

BLOCK = 512
CACHED_SLOTS = 2**15
LOOKAHEAD = 16


@kernel
def anonymize(walks: Array, order: Array) -> None:
    """Replaces each node of `walks` [position, walk] by the order in which it was first seen."""
    num_positions, num_walks = walks.shape
    num_seen = np.empty(BLOCK, np.int16)
    rank = np.empty(BLOCK, np.int16)
    for begin in range(0, num_walks, BLOCK):
        size = min(BLOCK, num_walks - begin)
        for w in range(size):
            num_seen[w] = 0
        for position in range(num_positions):
            node = walks[position, begin:]
            for w in range(size):
                rank[w] = num_seen[w]
            # A walk has no self-loops, so the position just before cannot match.
            for earlier in range(position - 1):
                earlier_node, earlier_rank = walks[earlier, begin:], order[earlier, begin:]
                for w in range(size):
                    known, unknown = earlier_rank[w], rank[w]
                    rank[w] = known if earlier_node[w] == node[w] else unknown
            out = order[position, begin:]
            for w in range(size):
                found = rank[w]
                num_seen[w] += found == num_seen[w]
                out[w] = found if node[w] >= 0 else -1


@kernel
def look_up(table: Array, ids: Array, out: Array) -> None:
    """`out = table[ids + 1]`, so that the table's first entry serves the padding."""
    for i in range(len(ids)):
        out[i] = table[uint64(ids[i] + 1)]


@kernel
def coarsen(order: Array, node_type: Array, listed_type: Array, listed_count: Array) -> None:
    """From HAWs to CHAWs: the start's type, then (type, distinct nodes) in order of landing.

    The outputs arrive filled with -1.
    """
    num_positions, num_walks = order.shape
    for w in range(num_walks):
        listed_type[0, w] = node_type[0, w]
        num_seen = 1
        for position in range(1, num_positions):
            if order[position, w] < 0:
                break
            slot = 1
            while listed_type[slot, w] >= 0 and listed_type[slot, w] != node_type[position, w]:
                slot += 1
            if listed_type[slot, w] < 0:
                listed_type[slot, w] = node_type[position, w]
                listed_count[slot, w] = 0
            if order[position, w] == num_seen:
                num_seen += 1
                listed_count[slot, w] += 1


@kernel
def pack(fields: Array, word: Array, shift: Array, keys: Array) -> None:
    """Packs `fields` [field, walk] without loss into zeroed `keys` [word, walk]."""
    for field in range(len(fields)):
        values, out, bits = fields[field], keys[word[field]], uint64(shift[field])
        for w in range(len(values)):
            out[w] |= uint64(values[w] + 1) << bits


@kernel
def intern(
    keys: Array, slots: Array, known: Array, size: int, grow: bool, token: Array, first: Array
) -> int:
    """Finds each key's token in an open-addressing table, comparing keys in full.

    `slots` holds tokens (-1 where free) and `known[:, token]` their keys. An unseen key becomes
    a new token if `grow`, with its place in `keys` appended to `first`, and -1 otherwise.
    Returns the number of new tokens.
    """
    num_words, num_keys = keys.shape
    mask = uint64(len(slots) - 1)
    num_new = 0
    # Until a key has its token, `token` holds its first slot, so that later ones can be prefetched.
    for i in range(num_keys):
        token[i] = 0
    for word in range(num_words):
        for i in range(num_keys):
            token[i] = random_bits(keys[word, i], token[i]) & mask
    is_large = len(slots) > CACHED_SLOTS
    for i in range(num_keys):
        if is_large:
            prefetch(slots, token[uint64(min(i + LOOKAHEAD, num_keys - 1))])
        slot = uint64(token[i])
        while True:
            found = slots[slot & mask]
            if found < 0:
                if grow:
                    found = slots[slot & mask] = size + num_new
                    for word in range(num_words):
                        known[word, found] = keys[word, i]
                    first[num_new] = i
                    num_new += 1
                break
            difference = known[0, uint64(found)] ^ keys[0, i]
            word = 1
            while word < num_words and difference == 0:
                difference = known[word, found] ^ keys[word, i]
                word += 1
            if difference == 0:
                break
            slot += uint64(1)
        token[i] = found
    return num_new


@kernel
def tally(token: Array, counter: Array, rowptr: Array, col: Array, count: Array) -> None:
    """Counts the tokens in each row of `token`, as a CSR. `counter` is zeroed scratch."""
    size = 0
    for row in range(len(token)):
        begin = rowptr[row] = size
        for t in token[row]:
            col[uint64(size)] = t
            size += counter[uint64(t)] == 0
            counter[uint64(t)] += 1
        for entry in range(begin, size):
            count[entry] = counter[col[entry]]
            counter[col[entry]] = 0
    rowptr[len(token)] = size


@kernel
def regroup(
    rowptr: Array,
    col: Array,
    count: Array,
    targets: Array,
    counter: Array,
    new_rowptr: Array,
    new_col: Array,
    new_count: Array,
) -> None:
    """Credits each entry's count to all of `targets[col]` but -1. `counter` is zeroed scratch."""
    size = 0
    for row in range(len(rowptr) - 1):
        begin = new_rowptr[row] = size
        for entry in range(rowptr[row], rowptr[row + 1]):
            for t in targets[col[entry]]:
                if t >= 0:
                    new_col[uint64(size)] = t
                    size += counter[uint64(t)] == 0
                    counter[uint64(t)] += count[entry]
        for entry in range(begin, size):
            new_count[entry] = counter[new_col[entry]]
            counter[new_col[entry]] = 0
    new_rowptr[len(rowptr) - 1] = size


@kernel
def hash_patterns(fields: Array, key: Array) -> None:
    """Mixes `fields` [field, pattern] into each pattern's zeroed `key`."""
    for field in range(len(fields)):
        values = fields[field]
        for i in range(len(key)):
            mixed = random_bits(key[i], values[i])
            key[i] = mixed if values[i] >= 0 else key[i] + uint64(1)


@kernel
def add_signed(rowptr: Array, token: Array, value: Array, key: Array, out: Array) -> None:
    """`out += csr @ signs`, where a token's signs, 1 or -1, follow from its `key` alone."""
    for row in range(len(out)):
        for first in range(0, out.shape[1], 64):
            strip = out[row, first : first + 64]
            for entry in range(uint64(rowptr[row]), uint64(rowptr[row + 1])):
                bits, amount = random_bits(key[token[entry]], first), value[entry]
                for k in range(len(strip)):
                    strip[k] += amount if bits >> uint64(k) & uint64(1) else -amount
