"""Invented people, companies and addresses, entered carelessly, with the true links known.

A third of the entities are made from another one: a relative at the same address, a branch of the
same firm, or the flat next door. Those are the non-matches that look like matches.
"""

import datetime
import itertools
import random

import numpy as np
import polars as pl

KINDS = ("people", "companies", "addresses")

_ONSETS = [*"bcdfghjklmnprstvwz", "br", "ch", "cl", "gr", "sh", "st", "th", "tr"]
_VOWELS = [*"aaeeiioou", "ai", "ea", "ou", "é", "ö"]
_CODAS = ["", "", "", "l", "m", "n", "r", "s", "t", "ck", "nd", "rt"]
_SHORT = {
    "Street": "St.",
    "Road": "Rd",
    "Avenue": "Ave",
    "Lane": "Ln",
    "Drive": "Dr.",
    "Limited": "Ltd",
    "Incorporated": "Inc.",
    "Company": "Co",
    "Corporation": "Corp.",
    "North": "N",
    "South": "S",
    "Apartment": "Apt",
    "International": "Intl",
    "and": "&",
}
_ROADS = ["Street", "Road", "Avenue", "Lane", "Drive"]
_FORMS = ["Limited", "Incorporated", "Company", "Corporation", "Group"]
_TRADES = ["Foods", "Motors", "Systems", "Logistics", "Dental", "International", "and Sons"]


class _World:
    """Names, of which a few are common and most are rare."""

    def __init__(self, rng):
        self.rng = rng
        sizes = {"first": 3000, "last": 40_000, "street": 15_000, "city": 600}
        self._words = {kind: [self._word() for _ in range(n)] for kind, n in sizes.items()}
        self._odds = {
            kind: list(itertools.accumulate(1 / (rank + 8) for rank in range(n)))
            for kind, n in sizes.items()
        }
        self._areas = {city: rng.randrange(100, 999) for city in self._words["city"]}

    def _word(self):
        pick = self.rng.choice
        syllables = (pick(_ONSETS) + pick(_VOWELS) + pick(_CODAS) for _ in range(pick([2, 2, 3])))
        return "".join(syllables).title()

    def name(self, kind):
        return self.rng.choices(self._words[kind], cum_weights=self._odds[kind])[0]

    def _home(self):
        rng, city = self.rng, self.name("city")
        side = rng.choice(["", "", "", "North ", "South "])
        street = f"{rng.randrange(1, 300)} {side}{self.name('street')} {rng.choice(_ROADS)}"
        postcode = f"{self._areas[city]}{rng.randrange(30):02}"
        return {"street": street, "city": city, "postcode": postcode}

    def people(self, kin):
        born = datetime.date(1940, 1, 1) + datetime.timedelta(self.rng.randrange(24_000))
        own = {"first_name": self.name("first"), "born": born.isoformat()}
        return {**(kin or {"last_name": self.name("last"), **self._home()}), **own}

    def companies(self, kin):
        rng = self.rng
        stem = kin["name"].split()[0] if kin else self.name("last")
        name = f"{stem} {rng.choice(_TRADES)} {rng.choice(_FORMS)}"
        if kin and rng.random() < 0.5:
            name = kin["name"]
        phone = f"({rng.randrange(200, 999)}) 555-{rng.randrange(10_000):04}"
        staff = int(rng.lognormvariate(3, 1.5)) + 1
        return {"name": name, **self._home(), "phone": phone, "staff": staff}

    def addresses(self, kin):
        rng = self.rng
        unit = rng.choice(["", f"Apartment {rng.randrange(1, 40)}"])
        if not kin:
            return {**self._home(), "unit": unit}
        number, road = kin["street"].split(" ", 1)
        if not kin["unit"] or rng.random() < 0.5:
            number = int(number) + rng.randrange(1, 60)
        elif not unit:
            unit = f"Apartment {rng.randrange(40, 60)}"
        return {**kin, "street": f"{number} {road}", "unit": unit}

    def entered(self, entity):
        """The entity as somebody typed it."""
        rng, record = self.rng, dict(entity)
        if "first_name" in record and rng.random() < 0.08:
            record.update(self._home())
        for column, value in record.items():
            if rng.random() < 0.07:
                record[column] = None
            elif isinstance(value, int):
                record[column] = round(value * rng.lognormvariate(0, 0.1))
            elif column == "born":
                slip = rng.choice([1, 10, 30, 365]) * (rng.random() < 0.06)
                record[column] = str(datetime.date.fromisoformat(value) + datetime.timedelta(slip))
            else:
                record[column] = self._typed(value, column == "first_name") or None
        if rng.random() < 0.06:
            a, b = rng.sample([c for c in record if c not in ("born", "staff")], 2)
            record[a], record[b] = record[b], record[a]
        return record

    def _typed(self, text, may_be_initial):
        rng = self.rng
        words = [_SHORT.get(word, word) if rng.random() < 0.4 else word for word in text.split()]
        if len(words) > 2 and rng.random() < 0.1:
            words.pop()
        if rng.random() < 0.06:
            words = words[1:] + words[:1]
        text = " ".join(words)
        if may_be_initial and rng.random() < 0.06:
            return text[0] + "."
        if len(text) > 3 and rng.random() < 0.12:
            at = rng.randrange(len(text) - 1)
            a, b = text[at : at + 2]
            wrong = rng.choice("0123456789" if a.isdigit() else "aeiounrst")
            text = text[:at] + rng.choice([b + a, b, a + a + b, wrong + b]) + text[at + 2 :]
        if rng.random() < 0.3:
            text = text.translate(str.maketrans("éö-", "eo ", "()."))
        return text.upper() if rng.random() < 0.2 else text


def generate(kind, n, *, matched=0.6, copies=1, seed=0):
    """Two tables of `n` records, and each record's entity: (left, right, left's, right's).

    A share `matched` of the left records have a match, and each of those has from 1 to `copies`.
    The right table has more than `n` records if the matches need them.
    """
    rng = random.Random(seed)
    world = _World(rng)
    shared = [i for i in range(round(matched * n)) for _ in range(rng.randint(1, copies))]
    owners = [list(range(n)), shared + list(range(n, 2 * n - len(shared)))]
    entities = {}
    made = []
    while len(entities) < 2 * n:
        kin = rng.choice(made) if made and rng.random() < 1 / 3 else None
        made.append(getattr(world, kind)(kin))
        entities[tuple(sorted(made[-1].items()))] = made[-1]
    distinct = list(entities.values())
    rng.shuffle(distinct)
    tables = []
    for ids in owners:
        rng.shuffle(ids)
        records = [world.entered(distinct[i]) for i in ids]
        tables.append(pl.DataFrame(records, infer_schema_length=None))
    return *tables, *map(np.array, owners)


def true_pairs(left_entities, right_entities):
    """The (left, right) positions of all records that are of one entity."""
    left = pl.DataFrame({"entity": left_entities}).with_row_index("left")
    right = pl.DataFrame({"entity": right_entities}).with_row_index("right")
    pairs = left.join(right, on="entity").sort("left", "right")
    return pairs.select("left", "right").to_numpy().astype(np.int64)
