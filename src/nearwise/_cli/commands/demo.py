"""``nearwise demo``: what a learned metric is for, on a generated table of houses."""

from typing import Any

import nearwise as nw
from nearwise._cli import console
from nearwise._cli import options as o
from nearwise._cli.app import command

# Enough houses for the errors to hold from seed to seed, and few enough to learn in a second.
_KNOWN, _HELD_OUT, _NEIGHBORS = 600, 200, 3
_PRICE_OF_A_SQUARE_METRE = {"harbour": 4200, "hill": 3300, "old town": 2600, "station": 1900}


@command("demo")
def demo(seed: o.Seed = 0, as_json: o.Json = False) -> None:
    """Show a house's nearest neighbours before and after learning, and why they changed."""
    import numpy as np

    houses = _houses(_KNOWN + _HELD_OUT, seed)
    known, held_out = houses[:_KNOWN], houses[_KNOWN:]
    prices, true_prices = known["price"].to_numpy(), held_out["price"].to_numpy()
    metrics, found, errors = {}, {}, {}
    with console.working("Learning (the first run also compiles its loops)"):
        for when, learner in {"before": nw.Baseline(), "after": nw.MLKR()}.items():
            metrics[when] = learner.fit(known.drop("price"), prices).metric_
            found[when] = nw.NeighborIndex(metrics[when], known).search(held_out, _NEIGHBORS)[0]
            errors[when] = np.abs(prices[found[when]].mean(axis=1) / true_prices - 1)
    # The example is the house with the median gain, so that it does not overstate learning.
    query = int(np.argsort(errors["before"] - errors["after"])[_HELD_OUT // 2])
    house = held_out[query]
    nearest = {when: known[rows[query]] for when, rows in found.items()}
    reasons = metrics["after"].why(house, nearest["before"])
    farthest = int(reasons.distances.argmax())
    error = {when: float(shares.mean()) for when, shares in errors.items()}

    if as_json:
        example = {"query": house.to_dicts()[0], "why": reasons.summary(farthest)}
        example |= {when: rows.to_dicts() for when, rows in nearest.items()}
        console.print_json({"example": example, "error": error, "neighbors": _NEIGHBORS})
        return
    console.say(f"Which of {_KNOWN} generated houses are comparable with a new one?")
    console.say("Before, every column counts alike. After, the prices have taught what counts.")
    console.say()
    _print_houses({"new": house, **nearest})
    console.say()
    console.say(f"Why 'before {farthest + 1}' is no longer near:")
    console.say(f"{reasons.summary(farthest)}.")
    console.say()
    console.say(
        f"On {_HELD_OUT} held-out houses, the neighbours' mean price is off by "
        f"{error['before']:.0%} before, and {error['after']:.0%} after."
    )
    console.say("On your own table: nearwise search data.csv --label COLUMN --why")


def _houses(count: int, seed: int) -> Any:
    """Houses whose price depends on their area, district and age, and not on the other columns."""
    import numpy as np
    import polars as pl

    rng = np.random.default_rng(seed)
    area, built = rng.integers(45, 220, count), rng.integers(1920, 2020, count)
    district = rng.choice(list(_PRICE_OF_A_SQUARE_METRE), count)
    price = area * [_PRICE_OF_A_SQUARE_METRE[name] for name in district]
    price = price * (1 + (built - 1970) / 500) * rng.lognormal(0, 0.04, count)
    columns = {
        "area": area,
        "district": district,
        "built": built,
        "door": rng.choice(["red", "green", "blue", "black"], count),
        "agent": rng.choice(["online", "local", "auction"], count),
        "photos": rng.integers(3, 40, count),
        "views": rng.integers(20, 900, count),
        "price": price.round(-3),
    }
    return pl.DataFrame(columns)


def _print_houses(groups: dict[str, Any]) -> None:
    lines = []
    for name, rows in groups.items():
        for rank, (*cells, price) in enumerate(rows.iter_rows(), 1):
            lines.append([f"{name} {rank}" if len(rows) > 1 else name, *cells, f"{price:,.0f}"])
    console.print_table(["house", *groups["new"].columns], lines, "lrlrll")
