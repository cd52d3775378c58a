"""Invented tables of many kinds, with duplicates whose truth is known.

The linker's prior is learned from these, so they vary in everything that it must not assume: the
columns, how common their values are, how carelessly they were typed, how many records have a
duplicate, and how large the groups are. Many things are also made from another one, as a relative,
a branch or an edition is. Those look like duplicates, and are not.
"""

import copy
import datetime
import functools
import itertools
import random
import re
import string
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import polars as pl

_ONSETS = [*"bcdfghjklmmnprssttvw", "br", "ch", "cl", "gr", "sh", "st", "th", "", ""]
_VOWELS = [*"aaaeeeiiioou", "ai", "ea", "ou", "y"]
_CODAS = ["", "", "", "", "l", "m", "n", "n", "r", "s", "t", "ck", "nd", "rt", "ll"]
_PLACEHOLDERS = ["not given", "see notes", "pending", "private", "12345", "various"]
_NAMING = ("stem", "song", "title", "name", "line", "label")  # These are seldom blank or wrong.
_MANY_FORMATS = ("length", "year", "number", "text", "body")
_OPTIONAL = re.compile(r"(\[+)(.*?)\]+")


@functools.cache
def _dictionary(syllables):
    rng = random.Random(syllables)
    made = (
        "".join(rng.choice(part) for part in (_ONSETS, _VOWELS, _CODAS) * syllables)
        for _ in range(60_000)
    )
    return [word for word in dict.fromkeys(made) if len(word) > 1]


class World:
    """The vocabulary of one table, and the blocks of columns that several kinds share."""

    def __init__(self, rng):
        self.rng = rng
        # A small vocabulary gives a small table the coincidences of a very large one.
        self._breadth = self.spread(0.05, 1.5)
        self.first, self.last = self.pool(1500, (1, 2, 2)), self.pool(15_000)
        self.rare, self.word = self.pool(20_000), self.pool(12_000, (1, 2, 2, 3), head=1)
        self.town, self.road = self.pool(self.spread(10, 2000)), self.few(8, (1, 2))
        self.street, self.filler = self.pool(5000), self.few(30, (1, 2))
        # Some things are described in a few stock words, or in a script that has few to offer.
        self.is_terse, self._stock = False, self.few(self.spread(8, 80), (1,))
        self._areas = {}
        self._postcode = rng.choice(["#", "##", "##", " #@@"])
        self._years = rng.choice([10, 30, 70, 70])
        self._vague_dates = rng.choice([0, 0, 0.1, 0.4])

    def spread(self, low, high):
        """A number whose logarithm is uniform."""
        return low * (high / low) ** self.rng.random()

    def pool(self, size, syllables=(2, 2, 3), head=None):
        """A function that draws words by Zipf's law, whose first `head` are about as common."""
        return self.few(max(5, size * self._breadth), syllables, head or self.spread(2, 100))

    def few(self, size, syllables=(2, 2, 3), head=1.0):
        rng = self.rng
        sources = [_dictionary(count) for count in syllables]
        shift, ratio = rng.randrange(10**6), (round(size) + head) / head

        def draw():
            rank = int(head * ratio ** rng.random() - head)
            source = sources[rank % len(sources)]
            return source[(shift + rank) % len(source)]

        return draw

    def phrase(self, fewest, most):
        draw = self._stock if self.is_terse else self.word
        return " ".join(draw() for _ in range(self.rng.randint(fewest, most) + self.is_terse))

    def code(self, pattern):
        signs = {"#": string.digits, "@": string.ascii_lowercase}
        return "".join(self.rng.choice(signs.get(sign, sign)) for sign in pattern)

    def date(self):
        day = datetime.date(1940, 1, 1) + datetime.timedelta(self.rng.randrange(365 * self._years))
        return str(day.replace(month=1, day=1) if self.rng.random() < self._vague_dates else day)

    def year(self):
        return str(2020 - int(self.rng.expovariate(4 / self._years)))

    def amount(self):
        return round(self.rng.lognormvariate(4, 1.3), 2)

    def area(self, town):
        """The start of a town's postcodes, and the region that it is in."""
        if town not in self._areas:
            self._areas[town] = self.code("###"), self.road() + "shire"
        return self._areas[town]

    def home(self):
        town = self.town()
        number, street = str(int(self.spread(1, 2000))), f"{self.street()} {self.road()}"
        start, region = self.area(town)
        return {
            "number": number,
            "street": street,
            "address": f"{number} {street}",
            "town": town,
            "region": region,
            "postcode": start + self.code(self._postcode),
        }

    def address_columns(self):
        lines = self.rng.choice([["address"], ["address"], ["number", "street"], []])
        return lines + self.some(town=0.8, postcode=0.6, region=0.25)

    def some(self, **chances):
        return [name for name, chance in chances.items() if self.rng.random() < chance]


@dataclass
class Kind:
    """How the things of one table are made.

    Each of the `blocks` draws one value, or a dict of columns that belong together. A rule in `kin`
    names the blocks that are drawn anew for a thing that is made from another, and marks with "~"
    the columns that are only varied. `drift` has the highest chance that a block changes between
    two records of one thing. `joined` columns are written from the others, after the slips. In
    their templates, "|" separates alternatives, and square brackets mark an optional part.
    """

    blocks: dict
    columns: list
    kin: list
    drift: dict = field(default_factory=dict)
    joined: dict = field(default_factory=dict)
    sizes: tuple = ("pairs", "few", "many")
    related: tuple = (0, 0, 0, 0.01, 0.03, 0.1, 0.2, 0.35, 0.5)
    from_sources: float = 0.25  # The chance that one table is put together from several sources.
    typos: float = 1  # Catalogues and letterheads reword much and mistype little.


def people(w):
    job, rng = w.few(w.spread(10, 400)), w.rng
    middle = rng.choice([0, 0, 0.4])
    blocks = {
        "first": lambda: {"first": w.first(), "sex": rng.choice(["male", "female"])},
        "middle": lambda: w.first() if rng.random() < middle else "",
        "last": w.last,
        "born": w.date,
        "town": w.town,  # A record may name a wider or a neighbouring place.
        "home": w.home,
        "phone": lambda: w.code("0## ### ####"),
        "tax": lambda: w.code("#######"),
        "job": job,
        "host": w.few(20),
    }
    names = rng.choice([["first", "last"]] * 4 + [["name"]] * 2 + [["name", "first", "last"]])
    names = names + ["short"] * (len(names) == 3 and rng.random() < 0.5)
    others = w.some(born=0.65, sex=0.3, phone=0.25, tax=0.2, job=0.25, email=0.25)
    relative = "first middle born tax job host"
    kin = [relative, relative + " phone", relative + " last"]
    kin += rng.choice([[]] * 14 + [["first middle tax"], ["born tax job"]])
    name = rng.choice(["{first} [{middle}] {last}"] * 3 + ["{first} {last}|{last}, {first}"])
    joined = {"name": name, "short": "{first} {last}"}
    joined["email"] = rng.choice(
        ["{first}.{last}@{host}.com", "{first:.1}{last}{tax:.2}@{host}.org"]
    )
    drift = {"home": 0.25, "phone": 0.3, "last": 0.05, "job": 0.3, "host": 0.2}
    drift |= {"first": 0.3, "~postcode": 0.7, "~born": 0.2, "town": 0.6}
    return Kind(blocks, names + w.address_columns() + others, kin, drift, joined)


def households(w):
    """A mailing list, in which nothing but the first name tells relatives apart."""
    kind = people(w)
    columns = [name for name in kind.columns if name not in ("born", "tax", "job", "email")]
    columns += [] if {"address", "street"} & set(columns) else ["address"]
    return replace(kind, columns=columns, kin=["first"], related=(0, 0.03, 0.1, 0.1, 0.3))


def firms(w):
    trade, form, rng = w.few(60), w.few(5, (1, 2)), w.rng
    blocks = {
        "stem": lambda: " ".join(w.last() for _ in range(rng.choice([1, 1, 2]))),
        "trade": lambda: " ".join(trade() for _ in range(rng.choice([0, 1, 1, 2, 3]))),
        "form": lambda: form() if rng.random() < 0.6 else "",
        "home": w.home,
        "phone": lambda: w.code("###-####"),
        "sector": trade,
        "size": w.amount,
    }
    columns = ["name", *w.address_columns(), *w.some(phone=0.6, sector=0.4, size=0.2)]
    kin = ["home phone size", "home size", "trade home phone size sector"]
    kin += ["stem trade form phone size sector", "~stem home phone size"]
    drift = {"form": 0.6, "trade": 0.2, "phone": 0.25, "sector": 0.5, "home": 0.02}
    name = rng.choice(
        ["{stem} {trade} {form}"] * 2 + ["[{owner}] {stem} {trade} [{form}] [{town}]"]
    )
    blocks["owner"] = w.few(30)
    return Kind(blocks, columns, kin, drift, {"name": name}, from_sources=0.5)


def places(w):
    rng, reach, country = w.rng, w.spread(3, 60), w.few(w.spread(3, 100))

    def site():
        lat, lon = (round(abs(rng.gauss(40, reach / 3)), 5) for _ in range(2))
        return {"lat": lat, "lon": lon, "country": country(), "county": w.town()}

    blocks = {
        "stem": lambda: w.rare() if rng.random() < 0.75 else f"{w.filler()} {w.rare()}",
        "site": site,
        "type": w.few(6),
        "size": w.amount,
    }
    columns = ["name", *rng.choice([["lat", "lon"]] * 3 + [["county"]])]
    columns += w.some(country=0.4, type=0.3, size=0.15)
    name = rng.choice(["{stem}", "{stem}|{stem}|{stem}, {county}|{stem} ({country})"])
    kin = ["site size", "stem ~lat ~lon size", "~stem ~lat ~lon size"]
    drift = {"type": 1.5, "stem": 0.05, "~stem": 0.1}
    return Kind(blocks, columns, kin, drift, {"name": name}, from_sources=0.7)


def songs(w):
    rng = w.rng
    blocks = {
        "song": lambda: w.phrase(1, 5),
        "number": lambda: str(rng.randint(1, 16)),
        "length": lambda: str(rng.randint(90, 420)),
        "artist": lambda: rng.choice([f"{w.first()} {w.last()}", w.phrase(1, 3)]),
        "album": lambda: {"album": w.phrase(1, 5), "year": w.year()},
        "language": w.few(12, head=0.1),
    }
    columns = ["title", "artist", *w.some(album=0.85, number=0.6, length=0.7, year=0.7)]
    title = rng.choice(
        ["{song}", "{song}|{song} - {album}|{artist} - {song}|0{number}-{song}|{song}"]
    )
    kin = ["song number length"] * 2 + ["song number length album", "~song number length album"]
    kin += ["artist number length album", "~song number length"]
    drift = {"length": 0.9, "language": 0.6, "number": 0.2}
    columns += w.some(language=0.5)
    related = 0, 0.02, 0.1, 0.3, 0.6, 0.9
    return Kind(blocks, columns, kin, drift, {"title": title}, related=related, from_sources=0.7)


def books(w):
    """Also discs and films: a maker, a title, loose categories, and perhaps a long text."""
    longest = w.rng.choice([12, 30, 60])
    blocks = {
        "maker": lambda: w.rng.choice([f"{w.first()} {w.last()}", w.phrase(1, 3)]),
        "title": lambda: w.phrase(1, 5),
        "body": lambda: w.phrase(longest // 3, longest),
        "shelf": w.few(12),
        "genre": w.few(200),
        "year": w.year,
        "isbn": lambda: w.code("##########"),
    }
    columns = ["maker", "title", *w.some(body=0.65, shelf=0.5, genre=0.5, year=0.8, isbn=0.15)]
    kin = ["title body year isbn", "title body isbn", "~title body isbn", "title ~body year isbn"]
    kin += ["~title ~body year isbn", "maker body year isbn shelf genre"]
    if "body" not in columns:
        kin += ["year isbn", "~title year isbn"]
    drift = {"shelf": 3, "genre": 2, "year": 0.6, "title": 0.15, "maker": 0.15}
    return Kind(blocks, columns, kin, drift | {"~title": 0.4, "~body": 0.15})


def products(w):
    """Most things are variants of another: the next model, or another colour or size."""
    rng, trait, line = w.rng, w.pool(1500, (1, 2, 2), head=3), w.few(80)
    patterns = ["@@###", "@@@-####", "#####", "######", "@##@@#", "@@@###@@", "@@###@ @@"]
    patterns = rng.choice([patterns] * 3 + [["#.0", "20##", "#", "v#"]])
    colour, unit = w.few(12, (1, 2)), w.few(8, (1,))

    def traits(fewest, most):
        return " ".join(trait() for _ in range(rng.randint(fewest, most)))

    def size():
        return " ".join(f"{int(w.spread(1, 200))} {unit()}" for _ in range(rng.randrange(3)))

    blocks = {
        "brand": w.few(w.spread(20, 400), head=4),
        "line": lambda: f"{w.rare() if rng.random() < 0.6 else ''} {line()}".strip(),
        "model": lambda: w.code(rng.choice(patterns)),
        "traits": functools.partial(traits, 1, 5),
        "pitch": functools.partial(traits, 0, 4),
        "text": functools.partial(traits, 5, 30),
        "colour": lambda: colour() if rng.random() < 0.6 else "",
        "size": size,
        "price": w.amount,
        "shelf": line,
        "weight": w.amount,
        "box": lambda: w.code("#.# x #.# x #.# in"),
    }
    titles = ["{brand} {line} {traits} [{size}] [{colour}] [{model}] [{pitch}]"]
    titles += ["[{brand}] [{model}] {line} [{pitch}] {traits} [{size}] [{colour}]"]
    columns = w.some(brand=0.6, model=0.5, price=0.8, shelf=0.3, text=0.3, weight=0.25, box=0.2)
    kin = ["~model size price", "~model colour", "~model colour size price", "~model ~traits price"]
    kin += ["model traits price pitch", "model line price", "model size colour price"]
    drift = {"pitch": 3, "text": 3, "price": 0.3, "shelf": 3, "~traits": 0.6, "model": 0.08}
    drift |= {"weight": 1.5, "box": 2}
    joined, sizes = {"title": "|".join(titles)}, ("pairs", "pairs", "few")
    related = 0.2, 0.5, 0.7, 0.85
    return Kind(blocks, ["title", *columns], kin, drift, joined, sizes, related, 0.6, typos=0.05)


def papers(w):
    rng = w.rng

    def authors():
        people = [(w.first(), w.last()) for _ in range(rng.randint(1, 4))]
        full = ", ".join(f"{first} {last}" for first, last in people)
        return {"authors": full, "initials": ", ".join(f"{a[0]}. {b}" for a, b in people)}

    blocks = {
        "authors": authors,
        "title": lambda: w.phrase(3, 11),
        "venue": functools.partial(rng.choice, [w.phrase(1, 6) for _ in range(12)]),
        "year": w.year,
        "pages": lambda: w.code("###-###"),
        "volume": lambda: w.code("##"),
        "publisher": w.few(15),
    }
    columns = ["title", "by", *w.some(venue=0.8, year=0.9, pages=0.4, volume=0.3, publisher=0.3)]
    columns = rng.choice([columns] * 4 + [["citation"]])
    kin = ["title year pages venue volume", "~title year pages venue volume", "title authors pages"]
    citation = "{by}. {title}. [{venue},] [{volume}] {year}|{by} ({year}) {title} [{pages}]"
    joined = {"by": rng.choice(["{authors}", "{authors}|{initials}"]), "citation": citation}
    return Kind(blocks, columns, kin, {"venue": 0.7}, joined, ("pairs", "few", "many", "skewed"))


def institutions(w):
    """One text, which may name a part of the institution, the place where it is, and a contact."""
    rng, sort, subject = w.rng, w.few(8, head=0.2), w.few(40, head=0.2)
    unit, country = w.few(4, head=0.3), w.few(25, head=0.3)
    names = ["{s} of {t}", "{t} {s}", "{o} {s}", "{o} {s} of {u}", "{o}", "{o} {p} {s}"]

    def seat():
        town = w.rare()
        name = rng.choice(names).format(s=sort(), t=town, o=w.rare(), u=subject(), p=w.last())
        return {"name": name, "town": rng.choice([town, w.town()]), "country": country()}

    def campus():
        return {"town": w.rare()} if rng.random() < 0.5 else {"name": seat()["name"]}

    blocks = {
        "campus": campus,
        "seat": seat,
        "part": lambda: f"{unit()} of {subject()} {subject() if rng.random() < 0.6 else ''}",
        "postcode": lambda: w.code("#####"),
        "street": lambda: w.home()["address"],
        "contact": lambda: f"mail {w.last()}@{w.rare()}",
    }
    text = "[{part},] {name}, [[{street},]] [{town},] [[{postcode}]] [{country}] [[[{contact}]]]"
    kin = ["~name postcode street part", "campus ~name postcode street part"]
    drift = {"part": 2, "street": 1, "postcode": 0.5, "contact": 9}
    sizes = "few", "many", "skewed", "skewed"
    return Kind(blocks, ["text"], kin, drift, {"text": text}, sizes, (0, 0.03, 0.1, 0.2), 0, 0.2)


def names(w):
    makers = [w.rare, lambda: f"{w.first()} {w.last()}", lambda: w.phrase(2, 6)]
    makers += [lambda: w.code("@@@@@@@@"), lambda: f"{w.filler()} {w.rare()}"]
    blocks = {"name": w.rng.choice(makers), "town": w.town}
    return Kind(blocks, ["name", *w.some(town=0.3)], ["~name"], sizes=("pairs", "few"))


def payments(w):
    counter, prices = itertools.count(w.rng.randrange(10**5)), [w.amount() for _ in range(5)]
    blocks = {
        "invoice": lambda: str(next(counter)),
        "amount": w.rng.choice([w.amount, functools.partial(w.rng.choice, prices)]),
        "payee": lambda: f"{w.last()} {w.road()}",
        "day": w.date,
    }
    columns = ["invoice", "amount", *w.some(payee=0.6, day=0.6)]
    return Kind(blocks, columns, ["invoice day", "invoice day amount"], sizes=("pairs",))


def anything(w):
    """Columns drawn at random, so that the prior cannot lean on the kinds above."""
    rng = w.rng
    makers = [w.first, w.last, w.rare, w.town, w.date, w.year, w.amount, w.few(3), w.few(40)]
    text = functools.partial(w.phrase, 5, 20)
    makers += [lambda: w.phrase(1, 4), text, lambda: w.code("@@####")]
    makers += [lambda: w.home()["address"], lambda: w.code("########"), lambda: w.code("##")]
    blocks = {f"c{n}": rng.choice(makers) for n in range(rng.randint(2, 12))}
    blocks["label"] = rng.choice([w.last, w.first, lambda: w.phrase(2, 4), w.amount])
    columns = list(blocks)
    own = ["label", *(column for column in columns if blocks[column] is text)]
    kin = [" ".join(own + rng.sample(columns, rng.randrange(1, len(columns)))) for _ in range(3)]
    return Kind(blocks, columns, kin, dict.fromkeys(columns[1:-1:3], 0.4))


KINDS = {
    kind.__name__: kind
    for kind in (
        *(people, households, firms, places, songs, books, products),
        *(papers, institutions, names, payments, anything),
    )
}


class Habits(NamedTuple):
    """How one column is filled in: the chances of mistakes, and the forms that they take."""

    blank: float
    slip: float
    wording: float
    wrong: float
    restyling: float
    style: int | None
    placeholder: str
    straying: float
    jitter: float


class Typist:
    """The mistakes of one table, or of one of its sources. Each column has its own `Habits`."""

    def __init__(self, world, kind):
        self.w, self.rng, self.kind = world, world.rng, kind
        rng = self.rng
        self.care = rng.choice([0, *[world.spread(0.03, 0.45)] * 7, *[rng.uniform(0.2, 0.5)] * 2])
        self.gaps = rng.choice([0, 0.02, 0.05, 0.12, 0.2, 0.35] if self.care else [0, 0, 0, 0.05])
        self.slips = rng.choice([0.1, 1, 1, 1]) * kind.typos
        self.digit_slips = rng.choice([0.1, 0.5, 1, 1.5])
        self.unevenness = rng.choice([0, 0.5, 1])
        self.drift = {name: most * rng.random() ** 2 for name, most in kind.drift.items()}
        self.misplaced = rng.choice([0, 0, 0, 0.03, 0.15])
        self._habits, self._detail, self._forms, self._moved = {}, {}, {}, None
        self._usual = None

    def source(self):
        """A typist who errs about as much, and keeps to formats and a layout of their own."""
        rng, other = self.rng, copy.copy(self)
        other._usual, other._habits, other._detail = self, {}, {}
        other._forms = {c: rng.choice(forms.split("|")) for c, forms in self.kind.joined.items()}
        if len(self.kind.columns) > 2 and self.care and rng.random() < 0.15:
            other._moved = rng.randrange(1, len(self.kind.columns))
        return other

    def habits(self, column):
        if column not in self._habits:
            self._habits[column] = self._own(column) if self._usual else self._drawn(column)
        return self._habits[column]

    def _drawn(self, column):
        rng, care = self.rng, self.care
        wording, wrong = rng.choice([0.3, 1, 2]), rng.choice([0, 0.05, 0.2, 0.5])
        wrong *= column not in ("model", "invoice", "text", "body")
        wording *= {"model": 0, "first": 1.5, "body": 6}.get(column, 1)
        usual = self.gaps, care * self.slips, care * wording, care * wrong
        rates = [min(0.7, rate * rng.lognormvariate(-0.2, 0.8)) for rate in usual]
        if column in _NAMING:
            rates[0], rates[3] = rates[0] / 10, rates[3] / 4
        elif column in ("phone", "pages", "volume", "publisher", "model") and rng.random() < 0.4:
            rates[0] = rng.uniform(0.1, 0.7)
        placeholder = rng.choice(_PLACEHOLDERS) if rng.random() < 0.06 else ""
        is_restyled = rng.random() < (0.5 if column in _MANY_FORMATS else 0.08)
        restyling = is_restyled * rng.random() * min(0.7, 5 * care)
        # Two sources seldom give the very same price, weight or position.
        straying = 0.9 if care and rng.random() < 0.5 else 5 * care
        jitter = self.w.spread(1e-3, 0.5) if column in ("lat", "lon") else self.w.spread(3e-3, 0.3)
        return Habits(*rates, restyling, None, placeholder, straying, jitter)

    def _own(self, column):
        rng, usual = self.rng, self._usual.habits(column)
        rates = [min(0.8, rate * rng.lognormvariate(-0.2, 0.7)) for rate in usual[:4]]
        if column not in _NAMING and self.care and rng.random() < 0.08:
            rates[0] = rng.choice([0.5, 0.9, 1])
        restyling = usual.restyling and rng.choice([0, 1, 1])
        return Habits(*rates, restyling, rng.randrange(4), *usual[6:])

    def entered(self, thing, others, is_faithful):
        """A record of the thing. Wrong values come from the `others`."""
        rng, record = self.rng, dict(thing)
        haste = rng.lognormvariate(-0.3 * self.unevenness, self.unevenness)
        if not is_faithful:
            for step, chance in self.drift.items():
                if rng.random() < chance * min(1, 10 * self.care):
                    _change(self.w, self.kind, record, step)
        # A position is missing as a whole, or not at all.
        lots = dict.fromkeys(("lat", "lon"), rng.random())
        for column, value in record.items():
            habits = self.habits("lat" if column == "lon" else column)
            if lots.get(column, rng.random()) < habits.blank * (0.5 if is_faithful else 1):
                record[column] = habits.placeholder if isinstance(value, str) else ""
            elif is_faithful:
                continue
            elif rng.random() < min(0.8, haste * habits.wrong):
                record[column] = rng.choice(others)[column]
            elif isinstance(value, float):
                if rng.random() < habits.straying:
                    size = habits.jitter * (0.1 if column in lots else 2 * value)
                    record[column] = round(abs(value + rng.gauss(0, size)), rng.choice([2, 4]))
            elif value:
                record[column] = self._typed(value, habits, haste)
        for column, forms in self.kind.joined.items():
            form = self._forms.get(column) or rng.choice(forms.split("|"))
            record[column] = " ".join(self._shortened(form).format(**record).split())
        return self._laid_out([record[column] for column in self.kind.columns], is_faithful)

    def _typed(self, text, habits, haste):
        rng = self.rng
        text = self._reworded(text) if rng.random() < min(0.8, haste * habits.wording) else text
        text = self._restyled(text, habits.style) if rng.random() < habits.restyling else text
        slip = min(0.8, haste * habits.slip) * (self.digit_slips if text[-1].isdigit() else 1)
        for _ in range(1 + len(text) // 40):
            while rng.random() < slip:
                text, slip = self._mistyped(text), slip / 2
        return text

    def _shortened(self, form):
        """The template without some of its optional parts. More brackets make a part rarer."""

        def kept(part):
            chance = self._detail.setdefault(part[0], self.rng.uniform(0.25, 1) ** len(part[1]))
            return part[2] if self.rng.random() < chance else ""

        return _OPTIONAL.sub(kept, form)

    def _laid_out(self, cells, is_faithful):
        """The cells, of which one may have ended up in another column."""
        rng = self.rng
        if self._moved and rng.random() < 0.8:
            cells[0], cells[self._moved] = f"{cells[0]} {cells[self._moved]}".strip(), ""
        if len(cells) > 1 and not is_faithful and rng.random() < self.misplaced:
            a, b = rng.sample(range(len(cells)), 2)
            if isinstance(cells[a], str) and isinstance(cells[b], str):
                both = f"{cells[a]} {cells[b]}"
                cells[a], cells[b] = rng.choice([(cells[b], cells[a]), (both, "")])
        return cells

    def _mistyped(self, text):
        rng = self.rng
        at = rng.randrange(len(text))
        own, following = text[at], text[at + 1 : at + 2]
        if own.isdigit():
            return text[:at] + rng.choice(string.digits) + text[at + 1 :]
        wrong = rng.choice(string.ascii_lowercase)
        ways = [wrong + following, following, own + wrong + following, following + own]
        return text[:at] + rng.choice([*ways, f"{own} {following}"]) + text[at + 2 :] or text

    def _restyled(self, text, style):
        """The same value in another source's format: other units, or with more or less detail."""
        rng, words = self.rng, text.split()
        if text.isdigit():
            minutes, seconds = divmod(int(text), 60)
            styles = [f"{minutes}:{seconds:02}", f"{text}000", text[-2:], f"no {text}"]
            return rng.choice(styles) if style is None else styles[style]
        extra, share = (
            rng.choice([self.w.word, self.w.filler, lambda: self.w.code("#")]),
            rng.random(),
        )
        return " ".join(f"{extra()} {word}" if rng.random() < share / 2 else word for word in words)

    def _reworded(self, text):
        rng, words = self.rng, text.split()
        if not any(map(str.isalpha, text)):
            return text
        for _ in range(1 + rng.randrange(1 + len(words) // 4)):
            at, way = rng.randrange(len(words)), rng.randrange(9)
            word = words[at]
            if way == 0 and len(words) > 1:
                del words[at]
            elif way == 1 and len(words) > 2:
                words = words[: max(2, at)]
            elif way == 2:
                words = words[at:] + words[:at]
            elif way == 3:
                words[at] = word[: rng.choice([1, 3, 4])]
            elif way == 4:  # A nickname, or a short form such as "rd".
                words[at] = rng.choice([word[:3] + "ie", word[0] + word[-1], word[-4:]])
            elif way == 5:
                words.insert(rng.choice([0, len(words)]), self.w.filler())
            elif way == 6:
                words.append(rng.choice([self.w.word(), self.w.phrase(1, 3), self.w.year()]))
            elif way == 7:  # Another spelling, or the same name in another language.
                words[at] = word[: rng.randint(1, 1 + len(word) // 2)] + self.w.word()[-3:]
            else:
                words[at : at + 2] = ["".join(words[at : at + 2])]
        return " ".join(words)


def _change(w, kind, thing, step):
    """Draw a block of the thing anew, or vary one of its columns."""
    if step.startswith("~"):
        thing[step[1:]] = _varied(w, thing[step[1:]])
    else:
        value = kind.blocks[step]()
        thing |= value if isinstance(value, dict) else {step: value}


def _varied(w, value):
    """A value for a sibling: the next model, the second volume, the place nearby."""
    rng = w.rng
    if isinstance(value, float):
        return round(value + rng.gauss(0, w.spread(0.03, 0.5)), 5)
    words = value.split()
    if digits := [at for at, sign in enumerate(value) if sign.isdigit()]:
        for at in {rng.choice(digits), *digits[-2:][: rng.choice([0, 0, 1, 2])]}:
            value = f"{value[:at]}{(int(value[at]) + rng.randint(1, 9)) % 10}{value[at + 1 :]}"
        return value
    if len(words) > 6:
        kept = rng.uniform(0.1, 0.6)
        return " ".join(word if rng.random() < kept else w.word() for word in words)
    if len(words) > 1 and rng.random() < 0.6:
        words[rng.randrange(len(words))] = rng.choice([w.word, w.rare])()
        return " ".join(words)
    return f"{value} {rng.choice([w.filler(), w.rare(), str(rng.randint(2, 5))])}"


def _things(w, kind, count):
    """Things that differ in what the table shows of them."""
    rng, things = w.rng, {}
    related = rng.choice(kind.related)
    odds, terse = [rng.random() ** 3 for _ in kind.kin], rng.choice([0, 0.01, 0.03, 0.1])
    made = []
    forms = {c: _OPTIONAL.sub(r"\2", form.split("|")[0]) for c, form in kind.joined.items()}
    for _ in range(3 * count):
        has_kin, w.is_terse = made and rng.random() < related, rng.random() < terse
        thing = dict(rng.choice(made)) if has_kin else {}
        for step in rng.choices(kind.kin, odds)[0].split() if has_kin else kind.blocks:
            _change(w, kind, thing, step)
        written = dict(thing)
        for column, form in forms.items():
            written[column] = form.format(**written)
        if things.setdefault(tuple(written[c] for c in kind.columns), thing) is thing:
            made.append(thing)
        if len(made) == count:
            break
    w.is_terse = False
    # Of some things little is known, so that all their records have the same gaps.
    vague, filler = rng.choice([0, 0, 0, 0.03, 0.15]), rng.choice(["", "", *_PLACEHOLDERS[:1]])
    unknown = rng.sample(kind.columns, len(kind.columns) // 2)
    for thing in made:
        if rng.random() < vague:
            thing |= {c: filler * isinstance(thing[c], str) for c in unknown if c in thing}
    return made


def _group_sizes(w, kind, n, rate):
    """How many records each thing has, so that there are about `n` in all."""
    rng, shape = w.rng, "pairs" if rate < 0.1 and w.rng.random() < 0.6 else w.rng.choice(kind.sizes)
    usual, sizes, total = w.spread(3, 16), [], 0
    while total < n:
        extra = {
            "pairs": 1,
            "few": rng.choice([1, 1, 1, 2, 2, 3, 4, 5]),
            "many": rng.randint(1, round(1.5 * usual)),
            "skewed": min(1 + int(rng.lognormvariate(0, 1.1) * usual / 3), 1 + n // 10),
        }[shape]
        sizes.append(1 + extra * (rng.random() < rate))
        total += sizes[-1]
    if rate and rng.random() < 0.2:  # One thing may have far more records than any other.
        sizes[0] = round(w.spread(2, min(40, 2 + n // 2)))
    return sizes


def generate(name, n, seed, *, rate=None, two_tables=False):
    """One table or two, of about `n` records in all, and for each the entities of its records.

    `rate` is the share of things that have several records. By default it is drawn.
    """
    rng = random.Random(f"{name} {seed}")
    w = World(rng)
    kind = KINDS[name](w)
    if rate is None:
        rates = [
            0,
            w.spread(0.005, 0.1),
            w.spread(0.02, 0.2),
            rng.uniform(0.2, 1),
            rng.uniform(0.7, 1),
        ]
        rate = rng.choice(rates[2:] if n < 30 else rates + rates[3:] * two_tables)
    if two_tables and rng.random() < 0.75:
        kind.sizes = ("pairs",)
    sizes = _group_sizes(w, kind, n, rate)
    things, typist = _things(w, kind, len(sizes)), Typist(w, kind)
    has_originals, left_share = rng.random() < 0.5, rng.choice([0.5, 0.5, 0.2, 0.03])
    # Some columns describe the record and not the thing, such as the day when it was entered.
    asides = [w.date, w.few(5), lambda: w.code("@@######"), lambda: w.phrase(2, 8), w.amount]
    asides = rng.sample(asides, rng.choice([0, 0, 0, 0, 1, 1, 2]) * (len(kind.columns) > 2))
    # Others are filled in for few records, as when one source of many has them.
    sparse = [rng.choice([w.few(4), w.word, w.year]) for _ in range(rng.choice([0] * 9 + [3, 8]))]
    asides += [lambda draw=draw: draw() if rng.random() < 0.25 else "" for draw in sparse]
    sources = [typist]
    if rng.random() < (0.7 if two_tables else kind.from_sources):
        sources = [typist.source() for _ in range(2 if two_tables else rng.randint(2, 5))]
    sides = [[], []]
    for entity, (thing, size) in enumerate(zip(things, sizes, strict=False)):
        first_source = rng.randrange(len(sources))
        for nth in range(size):
            is_right = two_tables and (nth > 0 if size > 1 else rng.random() > left_share)
            source = sources[(is_right if two_tables else first_source + nth) % len(sources)]
            # A register may be clean, with only its later entries careless.
            is_faithful = has_originals and (not is_right if two_tables else nth == 0)
            cells = source.entered(thing, things, is_faithful)
            sides[is_right].append([*cells, *(draw() for draw in asides), entity])
    columns = [*kind.columns, *(f"aside{place}" for place in range(len(asides)))]
    if rng.random() < 0.3:  # A header may be in any language, or say nothing.
        columns = [f"c{place}" for place in range(len(columns))]
    tables, entities = [], []
    for rows in filter(None, sides):
        rng.shuffle(rows)
        *cells, owners = zip(*rows, strict=True)
        texts = ([str(cell) or None for cell in column] for column in cells)
        tables.append(
            pl.DataFrame(dict(zip(columns, texts, strict=True)), dict.fromkeys(columns, pl.String))
        )
        entities.append(np.array(owners))
    return tables, entities
