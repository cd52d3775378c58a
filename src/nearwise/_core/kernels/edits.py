"""Comparing short texts: counting typing slips, and finding each word of a cell in another."""

from typing import Any

import numpy as np

from nearwise._core.kernels.jit import if_supported, kernel

_CODE_POINTS = 0x110000
# The columns of a lexicon, which has a row for each word so that one read from memory gets it all.
ALPHABET, LENGTH, IS_NUMBER, RARITY = range(4)
RARITY_UNITS = 2**16
_FEW_WORDS = 10

# These loops allocate nothing, and run so briefly that counting references would double their time.
_inner = kernel(**if_supported(_nrt=False))


@_inner
def _edits(letters: np.ndarray, a: int, m: int, b: int, n: int, places: np.ndarray) -> int:
    """The optimal string alignment distance of two rows of `letters`, which have `m` and `n`.

    These are Hyyrö's (2003) bit vectors, in which bit u is about letter u of text `a`. `places`
    has a zero for each code point, and is left so.
    """
    if m == 0:
        return n
    for u in range(m):
        places[letters[a, u]] |= 1 << u
    rises, falls, free, before, count = -1, 0, 0, 0, m
    for v in range(n):
        equal = places[letters[b, v]]
        swapped = ((~free & equal) << 1) & before
        free = (((equal & rises) + rises) ^ rises) | equal | falls | swapped
        up, down = falls | ~(free | rises), free & rises
        count += ((up >> (m - 1)) & 1) - ((down >> (m - 1)) & 1)
        up = (up << 1) | 1
        rises, falls, before = (down << 1) | ~(free | up), free & up, equal
    for u in range(m):
        places[letters[a, u]] = 0
    return count


@kernel
def count_edits(
    letters: np.ndarray, lengths: np.ndarray, i: np.ndarray, j: np.ndarray
) -> np.ndarray:
    """How many letters must be added, dropped, replaced or swapped to turn text i[p] into j[p].

    Each row of `letters` holds the code points of one text, of which there are at most 62.
    """
    counts, places = np.zeros(len(i), np.float32), np.zeros(_CODE_POINTS, np.int64)
    for p in range(len(i)):
        counts[p] = _edits(letters, i[p], lengths[i[p]], j[p], lengths[j[p]], places)
    return counts


@_inner
def _is_variant(
    lexicon: np.ndarray, letters: np.ndarray, a: int, b: int, is_short: bool, places: np.ndarray
) -> bool:
    """Whether one word is the other with a slip, or its start or end, or else its abbreviation.

    Abbreviations count only if the cell `is_short`, as a long text has some for any word.
    """
    if lexicon[a, LENGTH] > lexicon[b, LENGTH]:
        a, b = b, a
    # A variant seldom has two letters that the other word lacks. That rules out most pairs of words
    # before their letters are read.
    strays, is_number = lexicon[a, ALPHABET] & ~lexicon[b, ALPHABET], lexicon[a, IS_NUMBER]
    if strays & (strays - 1) or is_number != lexicon[b, IS_NUMBER]:
        return False
    m, n = lexicon[a, LENGTH], lexicon[b, LENGTH]
    # One wrong digit makes a short number another number, and in a long one is more often a slip.
    allowed = int(n >= 6) if is_number else int(n >= 4) + int(n >= 8)
    if allowed and n - m <= allowed and _edits(letters, a, m, b, n, places) <= allowed:
        return True
    in_order = at_start = at_end = 0
    for v in range(n):
        in_order += in_order < m and letters[a, in_order] == letters[b, v]
    for u in range(m):
        at_start += letters[a, u] == letters[b, u]
        at_end += letters[a, u] == letters[b, n - m + u]
    is_abbreviation = in_order == m and letters[a, 0] == letters[b, 0]
    return (is_abbreviation and is_short and not is_number) or (
        m >= 3 and max(at_start, at_end) == m
    )


@_inner
def _explain(
    own: int, other: int, side: Any, words: tuple, uses: np.ndarray, places: np.ndarray
) -> tuple:
    """Sums over the words of text `own`, by how far its counterpart and that record have them."""
    starts, listed, lexicon, letters = words
    total = absent = unexplained = numbers = shared = digits = alone = n_absent = 0.0
    is_short = max(starts[own + 1] - starts[own], starts[other + 1] - starts[other]) <= _FEW_WORDS
    for u in range(starts[own], starts[own + 1]):
        word = listed[u]
        # A short word such as "2" would turn up in another column by chance.
        found = own == other or (uses[word, 1 - side] > 0 and lexicon[word, LENGTH] > 2)
        varied = False
        for v in range(starts[other], starts[other] if found else starts[other + 1]):
            found |= listed[v] == word
            if not (varied or uses[listed[v], side]):
                varied = _is_variant(lexicon, letters, word, listed[v], is_short, places)
        weight = lexicon[word, RARITY] / RARITY_UNITS
        part = weight / uses[word, side]  # A word that several columns repeat counts once in all.
        total, alone = total + weight, alone + part
        shared += part * (found or varied)
        digits += part * found * lexicon[word, IS_NUMBER]
        absent, n_absent = absent + weight * (not found), n_absent + (not found)
        if not (found or varied):
            unexplained, numbers = unexplained + weight, numbers + lexicon[word, IS_NUMBER]
    total = max(total, 1e-9)
    lost = unexplained * alone / total
    shares = absent / total, unexplained / total, min(numbers / 2, 1.0), lost / (3 + lost)
    return shares, shared / (3 + shared), alone / total, min(digits, 1.0), n_absent


@_inner
def _count_uses(
    codes: np.ndarray, record: int, side: int, words: tuple, uses: np.ndarray, step: int
) -> None:
    starts, listed = words[0], words[1]
    for f in range(codes.shape[1]):
        for u in range(starts[codes[record, f]], starts[codes[record, f] + 1]):
            uses[listed[u], side] += step


@kernel
def compare_texts(
    codes: np.ndarray, spellings: tuple, words: tuple, pairs: np.ndarray, result: np.ndarray
) -> None:
    """Write the first measures of `_link.similarity`, from 0 to 255, for each pair and field.

    `codes` has each cell's text, and `spellings` each text's first letters and its length. `words`
    has each text's words, as in a CSR matrix, then the lexicon, and then each word's letters.
    """
    (letters, lengths), width = spellings, spellings[0].shape[1]
    places = np.zeros(_CODE_POINTS, np.int64)
    uses = np.zeros((len(words[2]), 2), np.int8)  # How many cells of each record have each word.
    for p in range(len(pairs)):
        for side in range(2):
            _count_uses(codes, pairs[p, side], side, words, uses, 1)
        for f in range(codes.shape[1]):
            a, b = codes[pairs[p, 0], f], codes[pairs[p, 1], f]
            # Numba would compile `_explain` once more for each plain 0 or 1.
            one, two = (
                _explain(a, b, np.int64(0), words, uses, places),
                _explain(b, a, np.int64(1), words, uses, places),
            )
            m, n = min(lengths[a], width), min(lengths[b], width)
            edits = 0.0 if a == b else _edits(letters, a, m, b, n, places)
            if max(lengths[a], lengths[b]) > width:  # Past the first letters, words judge.
                edits = max(edits, one[4], two[4])
            for k in range(4):
                # Cells that differ only in spaces and punctuation leave nothing unexplained.
                steps = 255 if edits or k == 0 else 0
                result[p, f, 2 * k] = steps * min(one[0][k], two[0][k]) + 0.5
                result[p, f, 2 * k + 1] = steps * max(one[0][k], two[0][k]) + 0.5
            result[p, f, 8] = 255 * min(one[1], two[1])
            result[p, f, 9] = 255 * max(one[2], two[2])
            result[p, f, 10] = 255 * min(edits / 4, 1)
            result[p, f, 11] = 255 * min(edits / max(m, n, 1), 1)
            result[p, f, 12] = 255 * max(one[3], two[3])
        for side in range(2):
            _count_uses(codes, pairs[p, side], side, words, uses, -1)
