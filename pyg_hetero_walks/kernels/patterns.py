"""Turns anonymous patterns into tokens, counts and hashes.

Patterns are int16 arrays shaped [channel, position, walk], padded with -1, or keys shaped
[word, walk] that hold the same. Walks come last so that the inner loops run over many walks at
once in SIMD lanes.
"""

import numpy as np
from numba import int64, uint32, uint64

from .jit import LANES, Array, kernel, prefetch, random_bits

BLOCK = 512
CACHED_SLOTS = 2**15
LOOKAHEAD = 16
GOLDEN = 0x9E3779B97F4A7C15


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
def pack(patterns: Array, word: Array, shift: Array, keys: Array) -> None:
    """`keys` arrive zeroed."""
    for channel, position in np.ndindex(word.shape):
        values, out = patterns[channel, position], keys[word[channel, position]]
        bits = shift[channel, position]
        for w in range(len(values)):
            out[w] |= uint64(values[w] + 1) << bits


@kernel
def unpack(keys: Array, word: Array, shift: Array, mask: Array, patterns: Array) -> None:
    for channel, position in np.ndindex(word.shape):
        out, key = patterns[channel, position], keys[word[channel, position]]
        bits, own = shift[channel, position], mask[channel, position]
        for w in range(len(out)):
            out[w] = np.int64(key[w] >> bits & own) - 1


@kernel
def intern(
    keys: Array, begin: int, slots: Array, known: Array, size: int, grow: bool, token: Array
) -> tuple[int, int]:
    """Finds the token of each key from `begin` on in an open-addressing table.

    `slots` holds tokens (-1 where free) and `known[:, token]` their keys. An unseen key becomes
    a new token if `grow`, and -1 otherwise. Stops when `known` is full, and returns how far it
    came and the number of tokens.
    """
    num_words, num_keys = keys.shape
    mask = uint64(len(slots) - 1)
    # Until a key has its token, `token` holds its first slot, so that later ones can be prefetched.
    hashed = token[begin:]
    for i in range(len(hashed)):
        hashed[i] = 0
    for word in range(num_words):
        key = keys[word, begin:]
        for i in range(len(hashed)):
            hashed[i] = random_bits(key[i], hashed[i]) & mask
    is_large = len(slots) > CACHED_SLOTS
    for i in range(uint64(begin), uint64(num_keys)):
        if is_large:
            prefetch(slots, token[uint64(min(np.int64(i) + LOOKAHEAD, num_keys - 1))])
        slot = uint64(token[i])
        while True:
            found = slots[slot & mask]
            if found < 0:
                if grow:
                    if size == known.shape[1]:
                        return int64(i), size
                    found = slots[slot & mask] = size
                    for word in range(num_words):
                        known[word, size] = keys[word, i]
                    size += 1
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
    return num_keys, size


@kernel
def count_prefixes(
    keys: tuple[Array, ...],
    length: Array,
    masks: Array,
    is_counted: Array,
    rowptr: Array,
    found: Array,
    count: Array,
) -> None:
    """Each node's distinct keys under each of `masks`, longest first, with their counts.

    Every node has the same number of walks. One of `length` steps counts under mask `m` if
    `is_counted[m, length]`. Each round merges what the one before left, which soon is little.
    The words come as a tuple, so that the loops over them are unrolled.
    """
    num_nodes = len(rowptr) - 1
    num_walks = len(length) // num_nodes
    num_bits = 4
    while 1 << num_bits < min(16 * num_walks, max(2**14, 2 * num_walks)):
        num_bits += 1
    last_slot = uint64(2**num_bits - 1)
    # A slot holds a place in `kept` above `base`. Raising `base` empties them all.
    slots = np.zeros(2**num_bits, np.uint32)
    kept = np.zeros((len(keys), num_walks + 1), np.uint64)
    kept_length, amount = np.empty(num_walks, np.int8), np.empty(num_walks, np.int32)
    total = np.zeros(num_walks, np.int32)
    home = np.empty(num_walks, np.uint32)
    size, base = 0, 1
    for node in range(num_nodes):
        rowptr[node], num_kept = size, num_walks
        for word in range(len(keys)):
            own, out = keys[word][node * num_walks :], kept[word]
            for i in range(num_walks):
                out[i] = own[i]
        own_length = length[node * num_walks :]
        for i in range(num_walks):
            kept_length[i], amount[i] = own_length[i], 1

        for m in range(len(masks)):
            for i in range(num_kept):
                home[i] = 0
            for word in range(len(keys)):
                out, mask = kept[word], masks[m, word]
                for i in range(num_kept):
                    out[i] &= mask
                    mixed = (out[i] + uint64(home[i])) * uint64(GOLDEN)
                    mixed = (mixed ^ mixed >> uint64(32)) * uint64(GOLDEN)
                    home[i] = mixed >> uint64(64 - num_bits)
            num_distinct = 0
            for i in range(uint64(num_kept)):
                # Written as if it were new, so that only a collision takes a branch.
                for word in range(len(keys)):
                    kept[word, uint64(num_distinct)] = kept[word, i]
                kept_length[uint64(num_distinct)] = kept_length[i]
                slot = uint64(home[i])
                while True:
                    place = min(uint64(np.int64(slots[slot]) - base), uint64(num_distinct))
                    difference = uint64(0)
                    for word in range(len(keys)):
                        difference |= kept[word, place] ^ kept[word, i]
                    if difference == 0:
                        break
                    slot = (slot + uint64(1)) & last_slot
                slots[slot] = base + np.int64(place)
                total[place] += amount[i]
                num_distinct += np.int64(place) == num_distinct
            base, num_kept = base + num_distinct, num_distinct

            counted = is_counted[m]
            for i in range(num_kept):
                for word in range(len(keys)):
                    found[word, uint64(size)] = kept[word, i]
                count[uint64(size)] = amount[i] = total[i]
                total[i] = 0
                size += counted[uint64(kept_length[i])]
    rowptr[num_nodes] = size


@kernel
def regroup(rowptr: Array, token: Array, count: Array, counter: Array) -> None:
    """Merges each row's equal tokens and drops -1, in place. `counter` is zeroed scratch."""
    size = end = 0
    for row in range(len(rowptr) - 1):
        first, begin, end = size, end, rowptr[row + 1]
        for entry in range(uint64(begin), uint64(end)):
            t = token[uint64(size)] = token[entry]
            size += (counter[uint64(t + 1)] == 0) & (t >= 0)
            counter[uint64(t + 1)] += count[entry]
        for entry in range(uint64(first), uint64(size)):
            count[entry] = counter[uint64(token[entry] + 1)]
            counter[uint64(token[entry] + 1)] = 0
        rowptr[row + 1] = size


@kernel
def hash_patterns(
    keys: Array,
    first: int,
    word: Array,
    shift: Array,
    mask: Array,
    codes: Array,
    coded: Array,
    out: Array,
) -> None:
    """Hashes the keys from `first` on, with each field as its entry in `codes`."""
    for begin in range(0, len(out), BLOCK):
        own = out[begin : begin + BLOCK]
        for i in range(len(own)):
            own[i] = 0
        for channel, position in np.ndindex(word.shape):
            key, code = keys[word[channel, position], first + begin :], codes[channel]
            bits, field = shift[channel, position], mask[channel, position]
            if channel:
                for i in range(len(own)):
                    coded[i] = code[key[i] >> bits & field]
            else:
                for i in range(len(own)):
                    coded[i] = np.int64(key[i] >> bits & field) - 1
            for i in range(len(own)):
                mixed = random_bits(own[i], coded[i])
                own[i] = mixed if coded[i] >= 0 else own[i] + uint64(1)


@kernel
def project_patterns(
    rowptr: Array,
    keys: Array,
    count: Array,
    total: int,
    layout: tuple[Array, Array, Array],
    codes: Array,
    out: Array,
) -> None:
    """Sums each row's roots of `count / total`, with signs that follow from the patterns alone."""
    size = LANES
    for row in range(len(out)):
        size = max(size, rowptr[row + 1] - rowptr[row] + 4 * LANES)
    hashes, halves = np.empty(size, np.uint64), np.zeros((2, size), np.uint32)
    roots, coded, zero = np.zeros(size, np.float32), np.empty(BLOCK, np.int32), np.float32(0)
    for row in range(len(out)):
        size, own = rowptr[row + 1] - rowptr[row], count[rowptr[row] :]
        hash_patterns(
            keys, rowptr[row], layout[0], layout[1], layout[2], codes, coded, hashes[:size]
        )
        # Whole SIMD rounds leave no scalar remainder.
        padded, whole = -(-size // (4 * LANES)) * 4 * LANES, zero
        for i in range(size):
            roots[i] = root = np.sqrt(np.float32(own[i]) / np.float32(total))
            whole += root
        for i in range(size, padded):
            roots[i] = 0
        for first in range(0, out.shape[1], 64):
            for i in range(size):
                bits = random_bits(hashes[i], first)
                halves[0, i], halves[1, i] = bits, bits >> uint64(32)
            # Four columns share each pass over the row.
            for k in range(first, min(first + 64, out.shape[1]), 4):
                half, bit = halves[k >> 5 & 1], 1 << (k & 31)
                masks = (uint32(bit), uint32(2 * bit), uint32(4 * bit), uint32(8 * bit))
                a = b = c = d = zero
                for i in range(padded):
                    root, signs = roots[i], half[i]
                    a += root if signs & masks[0] else zero
                    b += root if signs & masks[1] else zero
                    c += root if signs & masks[2] else zero
                    d += root if signs & masks[3] else zero
                for j in range(min(4, out.shape[1] - k)):
                    out[row, k + j] = 2 * (a, b, c, d)[j] - whole
