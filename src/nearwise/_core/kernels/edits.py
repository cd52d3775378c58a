"""Comparing short texts: counting typing slips, and finding each word of a cell in another."""

import numpy as np

from nearwise._core.blocks import row_slices
from nearwise._core.kernels.jit import if_supported, kernel
from nearwise._core.kernels.postings import prefetch

_CODE_POINTS = 0x110000
# The columns of a lexicon, which has a row for each word so that one read from memory gets it all.
ALPHABET, LENGTH, IS_NUMBER, RARITY = range(4)
RARITY_UNITS = 2**16
_FEW_WORDS = 10
_CELLS_AT_ONCE = 2**15  # More would not fit in the cache, and fewer would spend the time in Python.

# How far the other record of a pair has a word. Zero is not at all.
_VARIED, _FOUND = 1, 2

# These loops allocate nothing, and run so briefly that counting references would double their time.
# Python never calls them, and the code that would let it takes longer to compile than they do.
_inner = kernel(**if_supported(_nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True))
_outer = kernel(**if_supported(_nrt=False, no_cfunc_wrapper=True))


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


@_outer
def _count_edits(
    letters: np.ndarray,
    a: np.ndarray,
    m: np.ndarray,
    b: np.ndarray,
    n: np.ndarray,
    places: np.ndarray,
    counts: np.ndarray,
) -> None:
    for p in range(len(a)):
        if p + 16 < len(b):
            prefetch(letters, b[p + 16] * letters.shape[1])
            prefetch(letters, (b[p + 16] + 1) * letters.shape[1] - 1)
        if a[p] != b[p]:
            counts[p] = _edits(letters, a[p], m[p], b[p], n[p], places)


def count_edits(
    letters: np.ndarray, lengths: np.ndarray, i: np.ndarray, j: np.ndarray
) -> np.ndarray:
    """How many letters must be added, dropped, replaced or swapped to turn text i[p] into j[p].

    Each row of `letters` holds the first code points of one text, of which there are at most 32.
    """
    counts, places = np.zeros(len(i), np.float32), np.zeros(_CODE_POINTS, np.uint32)
    m, n = (lengths[each].clip(max=letters.shape[1]).astype(np.int32) for each in (i, j))
    _count_edits(letters, i.astype(np.uint32), m, j.astype(np.uint32), n, places, counts)
    return counts


@_inner
def _is_variant(
    lexicon: np.ndarray, letters: np.ndarray, a: int, b: int, is_short: bool, places: np.ndarray
) -> bool:
    """Whether word `a` is the no shorter `b` with a slip, or its start, end or abbreviation.

    Abbreviations count only if the cell `is_short`, as a long text has some for any word.
    """
    m, n, is_number = lexicon[a, LENGTH], lexicon[b, LENGTH], lexicon[a, IS_NUMBER]
    # One wrong digit makes a short number another number, and in a long one is more often a slip.
    allowed = (n >= 6) + 0 if is_number else (n >= 4) + (n >= 8)
    if allowed and n - m <= allowed and _edits(letters, a, m, b, n, places) <= allowed:
        return True
    if lexicon[a, ALPHABET] & ~lexicon[b, ALPHABET]:
        return False
    if is_short and not is_number and letters[a, 0] == letters[b, 0]:
        in_order = 0
        for v in range(n):
            in_order += in_order < m and letters[a, in_order] == letters[b, v]
        if in_order == m:
            return True
    at_start = at_end = m >= 3
    for u in range(m):
        at_start &= letters[a, u] == letters[b, u]
        at_end &= letters[a, u] == letters[b, n - m + u]
    return at_start | at_end


@_inner
def _mark(a: int, b: int, words: tuple, scratch: tuple) -> None:
    """Mark each word of the texts `a` and `b` that the other has, or has a variant of."""
    (starts, listed, lexicon, letters), (places, uses, marks) = words, scratch
    is_short = (starts[a + 1] - starts[a] <= _FEW_WORDS) & (starts[b + 1] - starts[b] <= _FEW_WORDS)
    for u in range(starts[a], starts[a + 1]):
        x = listed[u]
        for v in range(starts[b], starts[b + 1]):
            y = listed[v]
            short, long = (y, x) if lexicon[x, LENGTH] > lexicon[y, LENGTH] else (x, y)
            # A variant seldom has two letters that the other word lacks. That rules out most pairs
            # of words before their letters are read.
            strays = lexicon[short, ALPHABET] & ~lexicon[long, ALPHABET]
            if (strays & (strays - 1)) | (lexicon[x, IS_NUMBER] ^ lexicon[y, IS_NUMBER]):
                continue
            # A word that a record has as it is explains no other word of that record.
            for_x, for_y = (marks[x, 0] | uses[y, 0]) == 0, (marks[y, 1] | uses[x, 1]) == 0
            if x == y:
                marks[x, 0] = marks[y, 1] = _FOUND
            elif for_x | for_y and _is_variant(lexicon, letters, short, long, is_short, places):
                marks[x, 0] |= for_x
                marks[y, 1] |= for_y


@_inner
def _count_uses(codes: np.ndarray, p: int, words: tuple, uses: np.ndarray, step: np.int64) -> None:
    starts, listed = words[0], words[1]
    for side in range(2):
        for f in range(codes.shape[2]):
            for u in range(starts[codes[p, side, f]], starts[codes[p, side, f] + 1]):
                uses[listed[u], side] += step


@_outer
def _sum_words(codes: np.ndarray, words: tuple, scratch: tuple, sums: np.ndarray) -> None:
    """Sums over each cell's words, by how far the other record has them.

    `codes` has the texts by pair, side and field, and `sums` is by sum, side, pair and field.
    """
    (starts, listed, lexicon, _), (_, uses, marks) = words, scratch
    for p in range(len(codes)):
        _count_uses(codes, p, words, uses, np.int64(1))
        for f in range(codes.shape[2]):
            if p + 2 < len(codes):
                prefetch(starts, codes[p + 2, 1, f])
                prefetch(listed, starts[codes[p + 1, 1, f]])
            is_equal = codes[p, 0, f] == codes[p, 1, f]
            if not is_equal:
                _mark(codes[p, 0, f], codes[p, 1, f], words, scratch)
            for side in range(2):
                total = alone = absent = n_absent = unexplained = numbers = shared = digits = 0.0
                for u in range(starts[codes[p, side, f]], starts[codes[p, side, f] + 1]):
                    word = listed[u]
                    # A short word such as "2" would turn up in another column by chance.
                    is_elsewhere = (uses[word, 1 - side] > 0) & (lexicon[word, LENGTH] > 2)
                    found = is_equal | is_elsewhere | (marks[word, side] >= _FOUND)
                    is_known = found | (marks[word, side] == _VARIED)
                    marks[word, side] = 0
                    weight = lexicon[word, RARITY] / RARITY_UNITS
                    part = weight / uses[word, side]  # A word in several columns counts once.
                    total += weight
                    alone += part
                    absent += weight * (1 - found)
                    n_absent += 1 - found
                    unexplained += weight * (1 - is_known)
                    numbers += lexicon[word, IS_NUMBER] * (1 - is_known)
                    shared += part * is_known
                    digits += part * (found & lexicon[word, IS_NUMBER])
                own = total, alone, absent, n_absent, unexplained, numbers, shared, digits
                for k in range(len(own)):
                    sums[k, side, p, f] = own[k]
        _count_uses(codes, p, words, uses, np.int64(-1))


def compare_texts(
    codes: np.ndarray, spellings: tuple, words: tuple, pairs: np.ndarray, result: np.ndarray
) -> None:
    """Write the first measures of `_link.similarity`, from 0 to 255, for each pair and field.

    `codes` has each cell's text, and `spellings` each text's first letters and its length. `words`
    has each text's words, as in a CSR matrix, then the lexicon, and then each word's letters.
    """
    (letters, lengths), (starts, listed, lexicon, word_letters) = spellings, words
    # Unsigned positions spare the loops a test for negative ones.
    words = starts.view(np.uint32), listed.view(np.uint32), lexicon, word_letters
    # For each word and side: how many cells have it, and how far the other cell does.
    uses, marks = np.zeros((2, len(lexicon), 2), np.uint8)
    places = np.zeros(_CODE_POINTS, np.uint32)
    cells, width = codes.take(pairs, axis=0), letters.shape[1]
    a, b = cells[:, 0], cells[:, 1]
    all_edits = count_edits(letters, lengths, a.ravel(), b.ravel()).reshape(a.shape)
    all_longest = np.maximum(lengths[a], lengths[b]).astype(np.float32)
    for rows in row_slices(len(pairs), _CELLS_AT_ONCE // codes.shape[1]):
        texts, edits, longest = cells[rows].view(np.uint32), all_edits[rows], all_longest[rows]
        sums = np.empty((8, 2, len(texts), codes.shape[1]), np.float32)
        _sum_words(texts, words, (places, uses, marks), sums)
        total, alone, absent, n_absent, unexplained, numbers, shared, digits = sums
        total = np.maximum(total, 1e-9)
        lost = unexplained * alone / total
        # Past the first letters, words judge.
        edits = np.maximum(edits, np.maximum(*n_absent) * (longest > width))

        # Cells that differ only in spaces and punctuation leave nothing unexplained.
        unsure = np.array([unexplained / total, np.minimum(numbers / 2, 1), lost / (3 + lost)])
        both_ways = [absent / total, *(unsure * (edits > 0))]
        measures = [
            pick(*each) + 0.5 / 255 for each in both_ways for pick in (np.minimum, np.maximum)
        ]
        measures += [np.minimum(*(shared / (3 + shared))), np.maximum(*(alone / total))]
        measures += [edits / 4, edits / longest.clip(1, width), np.maximum(*digits)]
        for k, measure in enumerate(measures):
            result[rows, :, k] = 255 * np.minimum(measure, 1)
