"""Train the networks of the linker's prior on invented tables, and write the file that ships.

    python -m benchmarks.linking_prior [--without KIND] [-o FILE]

Run it again after any change to the candidates, the similarities or the context, since those are
the networks' inputs. It reads no real table, and takes about 25 minutes. Saved linkers use the
networks that ship, so new ones move their probabilities. Runs with other seeds differ by a few
points of F1 on single real tables, so measure the result with `python -m benchmarks duplicates`.
"""

import argparse
import random
import warnings
from importlib import resources
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy import sparse
from scipy.special import expit

from benchmarks._dirty_tables import KINDS, generate
from nearwise._link import prior
from nearwise._link.candidates import CandidatePairs
from nearwise._link.context import HOPELESS, PairContext, describe_fields
from nearwise._link.pairing import choose_fields
from nearwise._link.records import Records
from nearwise._link.similarity import N_LEVELS, N_MEASURES
from nearwise._link.work import Work
from nearwise.tables._rows import as_table

# More tables would steady the networks, and take longer and more memory. The last ones are large
# lists with few duplicates, which users often have and small tables cannot imitate.
N_SMALL, N_LARGE = 2625, 500
# The commonest jobs, and the tables of random columns, get more than one turn.
TURNS = [*KINDS, "people", "people", "people", "firms", "songs", "places"]
TURNS += ["people", "books", "books", "products", "products", "institutions"]
# Lists in which relatives differ in nothing but a first name are rare, and must not set the tone.
WEIGHTS = {"households": 0.5}
PAIRS_A_TABLE = 300
WIDTHS = 32, 48, 16
EPOCHS, BATCH, STEP, DECAY = 7, 512, 6e-3, 0.1
# The last inputs describe the whole table. Noise keeps a network from knowing tables by them.
TABLE_INPUTS, NOISE = 32, 0.07
# Real columns are unlike invented ones, and their headers mislead, so those inputs are blurred too.
FIELD_NOISE, HINTS, HINT_NOISE = 0.04, slice(12, 15), 8


class Invented(NamedTuple):
    """One table's candidates, what is measured of them, and which are matches."""

    kind: str
    candidates: CandidatePairs
    similar: tuple
    traits: np.ndarray
    same: np.ndarray


def drawn(seed):
    """The kind, the frames and the entities of one invented job."""
    rng, kind = random.Random(seed), TURNS[seed % len(TURNS)]
    if seed >= N_SMALL:
        n, rate = round(1200 * 4 ** rng.random()), rng.choice([0, 0.01, 0.02, 0.03, 0.05, 0.1, 0.2])
        return kind, *generate(kind, n, seed, rate=rate, two_tables=rng.random() < 0.2)
    sizes = [rng.randint(3, 10), rng.randint(4, 30), rng.randint(30, 200), 300, 300, 500, 700, 1000]
    n = rng.choice([*sizes, rng.choice([300, 300, 4000])])
    return kind, *generate(kind, n, seed, two_tables=rng.random() < 0.35)


def invent(seed):
    kind, frames, entities = drawn(seed)
    tables, entities = list(map(as_table, frames)), np.concatenate(entities)
    # Finding each column's kind is slow, and here one that has letters can only be text.
    wordy = frames[0].select(pl.all().str.contains("[a-z]").mean() > 0.5).row(0, named=True)
    kinds = {name: "text" for name, is_text in wordy.items() if is_text}
    records = Records(choose_fields(tables, {}, (), kinds), tables)
    candidates = CandidatePairs(records, 10, Work())
    similar, same = candidates.compare(candidates.pairs), np.equal(*entities[candidates.pairs].T)
    return Invented(kind, candidates, similar, describe_fields(records), same)


def sample(tables, scores, rng):
    """Pairs from every table, with their inputs. A pair's cells follow each other in the arrays."""
    parts, n_rows = [], 0
    for table, own in zip(tables, scores, strict=True):
        places = np.flatnonzero(own > HOPELESS)
        chances, same = expit(own[places]), table.same[places]
        # Hard pairs are drawn more often, and weighted back so that probabilities stay honest.
        interest = np.abs(chances - same) + np.sqrt(chances * (1 - chances)) + 0.15 * same + 0.02
        odds = np.minimum(1, interest * min(6, PAIRS_A_TABLE / max(interest.sum(), 1)))
        is_drawn = rng.random(len(places)) < odds
        if not is_drawn.any():
            continue
        places, n_fields = places[is_drawn], len(table.traits)
        context = PairContext(table.candidates, table.similar, own, None)
        part = table.similar.take(places)
        levels, measures = part.levels, part.measures
        # A table with few duplicates matters nearly as much as one that is full of them, which
        # makes the networks wary. A large table shows clearly what it holds, and needs less of it.
        size = table.same.sum() + 0.04 * max(0, table.candidates.records.count - 1000) + 15
        worth = WEIGHTS.get(table.kind, 1) / size**0.75
        parts.append(
            (
                measures.reshape(-1, N_MEASURES),
                (n_rows + N_LEVELS * np.arange(n_fields) + levels).ravel(),
                prior.pooling_weights(measures).ravel(),
                context.of_fields(table.traits).reshape(n_fields * N_LEVELS, -1),
                np.full(len(places), n_fields),
                context.of_pairs(part, own[places]),
                table.same[places].astype(np.float32),
                (worth / odds[is_drawn]).astype(np.float32),
            )
        )
        n_rows += n_fields * N_LEVELS
    return [np.concatenate(each) for each in zip(*parts, strict=True)]


def untrained(n_field_inputs, n_pair_inputs, rng):
    def layer(*shape):
        return (0.8 * rng.normal(size=shape) / np.sqrt(shape[0])).astype(np.float32)

    a, b, c = WIDTHS
    biases = [np.full(width, 0.05, np.float32) for width in WIDTHS]
    cells = layer(N_MEASURES, a), layer(n_field_inputs, a), biases[0]
    return prior.Network(
        *cells, layer(a + n_pair_inputs, b), biases[1], layer(b, c), biases[2], layer(c)
    )


def gradient(net, measures, fields, pooling, pairs, same, weights):
    """The gradient of the weighted log loss, by backpropagation through `Network.scores`."""
    cells = np.maximum(measures @ net.measures + fields @ net.fields + net.field_bias, 0)
    inputs = np.hstack([pooling @ cells, pairs])
    first = np.maximum(inputs @ net.first + net.first_bias, 0)
    second = np.maximum(first @ net.second + net.second_bias, 0)
    errors = weights * (expit(second @ net.last) - same) / len(same)
    at_second = errors[:, None] * net.last * (second > 0)
    at_first = (at_second @ net.second.T) * (first > 0)
    at_cells = (pooling.T @ (at_first @ net.first[: cells.shape[1]].T)) * (cells > 0)
    return prior.Network(
        *(measures.T @ at_cells, fields.T @ at_cells, at_cells.sum(axis=0)),
        *(inputs.T @ at_first, at_first.sum(axis=0)),
        *(first.T @ at_second, at_second.sum(axis=0), errors @ second),
    )


def trained(start, examples, rng):
    """A network fitted by AdamW, from `start` if there is one."""
    measures, rows, votes, fields, widths, pairs, same, weights = examples
    weights, firsts = (weights / weights.mean()).clip(max=20), np.cumsum(widths) - widths
    net = prior.Network(*map(np.copy, start or untrained(fields.shape[1], pairs.shape[1], rng)))
    means, squares = ([np.zeros_like(part) for part in net] for _ in range(2))
    noise = rng.standard_normal((10_000, fields.shape[1] - N_LEVELS), np.float32)
    noise[:, HINTS] *= HINT_NOISE
    order = np.concatenate([rng.permutation(len(same)) for _ in range(EPOCHS)])
    batches = order[: len(order) // BATCH * BATCH].reshape(-1, BATCH)
    for step, batch in enumerate(batches, 1):
        ends = np.cumsum(widths[batch])
        cells = np.repeat(firsts[batch] + widths[batch] - ends, widths[batch]) + np.arange(ends[-1])
        pooling = sparse.csr_array((votes[cells], np.arange(len(cells)), np.append(0, ends)))
        inputs = pairs[batch]
        inputs[:, -TABLE_INPUTS:] += NOISE * rng.standard_normal((BATCH, TABLE_INPUTS), np.float32)
        traits = fields[rows[cells]]
        traits[:, N_LEVELS:] += FIELD_NOISE * noise[rng.integers(len(noise), size=len(cells))]
        own = measures[cells] / np.float32(255), traits, pooling, inputs
        slopes = gradient(net, *own, same[batch], weights[batch])
        size = STEP * min(step / 50, 1) * (1 - step / len(batches))
        for part, slope, mean, square in zip(net, slopes, means, squares, strict=True):
            mean += 0.1 * (slope - mean)
            square += 0.01 * (slope**2 - square)
            part -= size * (mean / (np.sqrt(square / (1 - 0.99**step)) + 1e-8) + DECAY * part)
    return net


def rescored(net, table, scores):
    context = PairContext(table.candidates, table.similar, scores, None)
    return prior.rescored(
        net, context, context.of_fields(table.traits), table.similar, scores, Work()
    )


def train(tables, seed=0):
    """A network for each round. Each learns from the scores that those before it give."""
    rng, nets = np.random.default_rng(seed), []
    scores = [prior.first_scores(table.similar) for table in tables]
    for _ in range(prior.N_ROUNDS):
        nets.append(trained(nets[-1] if nets else None, sample(tables, scores, rng), rng))
        scores = [rescored(nets[-1], *both) for both in zip(tables, scores, strict=True)]
        f1 = [
            200 * np.sum(table.same & (own > 0)) / (table.same.sum() + np.sum(own > 0))
            for table, own in zip(tables, scores, strict=True)
            if table.same.sum() > 5
        ]
        print(f"Round {len(nets)}: mean F1 of the training tables' candidates {np.mean(f1):.1f}")
    return nets


def save(nets, path):
    np.savez(path, **{name: [getattr(net, name) for net in nets] for name in prior.Network._fields})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--without", choices=KINDS, help="Leave out one kind, to test on it.")
    parser.add_argument("-o", "--output", default=resources.files("nearwise._link") / "prior.npz")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    seeds = [
        seed for seed in range(N_SMALL + N_LARGE) if TURNS[seed % len(TURNS)] != options.without
    ]
    save(train(list(map(invent, seeds))), options.output)
