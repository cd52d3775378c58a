"""Splink on one thread, set up for the generated records and for the public tables."""

import itertools
import logging

import numpy as np
import polars as pl

_AMOUNTS = ("price", "staff")
_WORD_OVERLAPS = (0.99, 0.8, 0.6, 0.45, 0.3, 0.15)
# EM learns about the columns that a rule leaves free. These rules keep relatives out of its way.
_FOR_PEOPLE = (("first_name", "last_name"), ("born", "city"))
_FOR_FIRMS = (("phone",), ("name", "street"))


def _prepared(table):
    """Texts without case, accents or punctuation."""
    texts = pl.exclude(_AMOUNTS).cast(pl.String).str.normalize("NFKD").str.to_lowercase()
    texts = texts.str.replace_all(r"\p{M}", "").str.replace_all(r"[\W_]+", " ").str.strip_chars()
    return table.with_columns(texts.replace("", None)).with_row_index("unique_id")


def _by_levels(name):
    """Amounts by their ratio, and long texts by their edits and their share of common words."""
    import splink.comparison_level_library as levels
    from splink.comparison_library import CustomComparison

    if name in _AMOUNTS:
        close = [levels.PercentageDifferenceLevel(name, gap) for gap in (0.05, 0.2, 0.5)]
    else:
        a, b = (f"list_distinct(string_split({name}_{side}, ' '))" for side in "lr")
        overlap = f"2 * len(list_intersect({a}, {b})) / (len({a}) + len({b}))"
        close = [levels.LevenshteinLevel(name, 2)]
        close += [levels.CustomLevel(f"{overlap} >= {least}") for least in _WORD_OVERLAPS]
    exact = levels.ExactMatchLevel(name, term_frequency_adjustments=name not in _AMOUNTS)
    return CustomComparison([levels.NullLevel(name), exact, *close, levels.ElseLevel()], name)


def _by_library(name):
    """The comparison that Splink offers for such a column."""
    import splink.comparison_library as library

    if name in _AMOUNTS:
        return _by_levels(name)
    if name == "born":
        return library.DateOfBirthComparison(name, input_is_string=True, datetime_format="%Y %m %d")
    if name in ("postcode", "phone"):
        return library.DamerauLevenshteinAtThresholds(name, [1, 2])
    return library.NameComparison(name)


def _linker(tables, comparisons, rules, n_matches, n_random=1e6):
    """A linker that is told how many matches there are, and knows how random pairs agree."""
    import duckdb
    import splink

    is_one_table = len(tables) == 1
    n_pairs = len(tables[0]) * len(tables[-1]) / (2 if is_one_table else 1)
    settings = splink.SettingsCreator(
        "dedupe_only" if is_one_table else "link_only",
        comparisons,
        rules,
        probability_two_random_records_match=n_matches / n_pairs,
    )
    api = splink.DuckDBAPI(duckdb.connect(config={"threads": 1}))
    frames = [
        api.register(table.to_arrow(), dataset_display_name=name)
        for table, name in zip(tables, "ab", strict=False)
    ]
    linker = splink.Linker(frames, settings, log_level=None)
    logging.getLogger("splink").setLevel(logging.ERROR)
    linker.training.estimate_u_using_random_sampling(max_pairs=n_random, seed=0)
    return linker, api


def _predictions(linker, **options):
    found = linker.inference.predict(**options).as_duckdbpyrelation()
    found = found.select("unique_id_l, unique_id_r, match_weight").pl()
    return found[:, :2].to_numpy().astype(np.int64), found["match_weight"].to_numpy()


def link(tables, n_matches):
    """Pairs of generated records and their log-odds, by EM.

    Candidates have one birth date or phone number, or start alike in any two other columns.
    """
    from splink import block_on

    names = tables[0].columns
    others = [name for name in names if name not in ("staff", "born", "phone")]
    rules = [block_on("born" if "born" in names else "phone")]
    for two in itertools.combinations(others, 2):
        if set(two) != {"city", "postcode"}:
            rules.append(block_on(*(f"substr({name}, 1, 6)" for name in two)))
    linker, _ = _linker(list(map(_prepared, tables)), [*map(_by_library, names)], rules, n_matches)
    for rule in _FOR_PEOPLE if "born" in names else _FOR_FIRMS:
        linker.training.estimate_parameters_using_expectation_maximisation(block_on(*rule))
    return _predictions(linker, threshold_match_probability=0.001)


def score(left, right, pairs, matches):
    """The log-odds of the given `pairs`, after learning from the known `matches`."""
    from splink import block_on

    # Each record lists the pairs that it is in, and a shared entry makes a candidate.
    tables = []
    for table, column in zip((left, right), pairs.T, strict=True):
        listed = pl.DataFrame({"unique_id": column}).with_row_index("pairs")
        listed = listed.group_by(pl.col("unique_id").cast(pl.UInt32)).agg("pairs")
        tables.append(_prepared(table).join(listed, "unique_id"))
    rule = block_on("pairs", arrays_to_explode=["pairs"])
    # Long texts are slow to compare, so fewer random pairs are drawn than Splink's default.
    comparisons = list(map(_by_levels, left.columns))
    linker, api = _linker(tables, comparisons, [rule], len(matches), n_random=1e5)
    labels = pl.DataFrame({"unique_id_l": matches[:, 0], "unique_id_r": matches[:, 1]})
    labels = labels.with_columns(source_dataset_l=pl.lit("a"), source_dataset_r=pl.lit("b"))
    linker.training.estimate_m_from_pairwise_labels(api.register(labels.to_arrow()))
    found, weights = _predictions(linker)
    by_pair = dict(zip(map(tuple, found.tolist()), weights, strict=True))
    return np.array([by_pair[i, j] for i, j in pairs.tolist()])
