"""Invented tables of many kinds, with duplicates whose truth is known.

The linker's prior is learned from these, so they vary in everything that it must not assume: the
columns, how common their values are, how carelessly they were typed, how many records have a
duplicate, and how large the groups are. Many things are also made from another one, as a relative,
a branch or an edition is. Those look like duplicates, and are not.
"""

import datetime
import functools
import itertools
import random
import string
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

_ONSETS = [*"bcdfghjklmmnprssttvw", "br", "ch", "cl", "gr", "sh", "st", "th", "", ""]
_VOWELS = [*"aaaeeeiiioou", "ai", "ea", "ou", "y"]
_CODAS = ["", "", "", "", "l", "m", "n", "n", "r", "s", "t", "ck", "nd", "rt", "ll"]
_PLACEHOLDERS = ["not given", "see notes", "pending", "private", "12345", "various"]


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
    two records of one thing. `joined` columns are written from the others, after the slips.
    """

    blocks: dict
    columns: list
    kin: list
    drift: dict = field(default_factory=dict)
    joined: dict = field(default_factory=dict)
    sizes: tuple = ("pairs", "few", "many")
    related: tuple = (0, 0.01, 0.03, 0.1, 0.2, 0.35, 0.6)


def people(w):
    job, rng = w.few(w.spread(10, 400)), w.rng
    middle = rng.choice([0, 0, 0.4])
    blocks = {
        "first": lambda: {"first": w.first(), "sex": rng.choice(["male", "female"])},
        "middle": lambda: w.first() if rng.random() < middle else "",
        "last": w.last,
        "born": w.date,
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
    kin += rng.choice([[]] * 8 + [["first middle tax"], ["born tax job"]])
    joined = {"name": "{first} {middle} {last}", "short": "{first} {last}"}
    joined["email"] = rng.choice(
        ["{first}.{last}@{host}.com", "{first:.1}{last}{tax:.2}@{host}.org"]
    )
    drift = {"home": 0.25, "phone": 0.3, "last": 0.05, "job": 0.3, "host": 0.2}
    drift |= {"first": 0.3, "~postcode": 0.4, "~town": 0.3, "~born": 0.2}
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
    return Kind(blocks, columns, kin, drift, {"name": "{stem} {trade} {form}"})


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
    name = rng.choice(["{stem}", "{stem}", "{stem}|{stem}|{stem}, {county}|{stem} ({country})"])
    kin = ["site size", "stem ~lat ~lon size", "~stem ~lat ~lon size"]
    return Kind(blocks, columns, kin, {"type": 0.5, "stem": 0.05}, {"name": name}, ("pairs", "few"))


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
    return Kind(blocks, columns, kin, drift, {"title": title}, related=(0.05, 0.2, 0.5, 0.9))


def books(w):
    """Also discs and films: a maker, a title, loose categories, and perhaps a long text."""
    longest = w.rng.choice([12, 25, 50])
    blocks = {
        "maker": lambda: w.rng.choice([f"{w.first()} {w.last()}", w.phrase(1, 3)]),
        "title": lambda: w.phrase(1, 5),
        "text": lambda: w.phrase(longest // 3, longest),
        "shelf": w.few(12),
        "genre": w.few(200),
        "year": w.year,
        "isbn": lambda: w.code("##########"),
    }
    columns = ["maker", "title", *w.some(text=0.65, shelf=0.5, genre=0.5, year=0.8, isbn=0.15)]
    kin = ["title text year isbn", "title text isbn", "~title text isbn", "title ~text year isbn"]
    kin += ["~title ~text year isbn", "maker text year isbn shelf genre"]
    if "text" not in columns:
        kin += ["year isbn", "~title year isbn"]
    return Kind(
        blocks, columns, kin, {"shelf": 1.2, "genre": 1, "year": 0.4, "title": 0.1, "maker": 0.1}
    )


def products(w):
    rng, trait, line = w.rng, w.pool(1500, (1, 2, 2), head=3), w.few(80)
    patterns = ["@@###", "@@@-####", "#####", "@##@@#", "@@@###@@", "#.0", "20##"]
    blocks = {
        "brand": w.few(w.spread(20, 400), head=4),
        "line": lambda: f"{w.rare()} {line()}",
        "model": lambda: w.code(rng.choice(patterns)),
        "traits": lambda: " ".join(trait() for _ in range(rng.randint(1, 4))),
        "pitch": lambda: " ".join(trait() for _ in range(rng.randint(0, 4))),
        "text": lambda: " ".join(trait() for _ in range(rng.randint(5, 30))),
        "capacity": lambda: rng.choice(
            ["", f"{2 ** rng.randrange(8)} gb", f"{rng.randrange(40)} in"]
        ),
        "price": w.amount,
    }
    title = "{brand} {line} {traits} {capacity} {model} {pitch}"
    title = rng.choice([title, f"{title}|{{brand}} {{model}} {{line}} {{pitch}} {{capacity}}"])
    title += rng.choice(["", "|{brand} {line} {capacity} {traits} {pitch}"])
    columns = ["title", *w.some(brand=0.6, model=0.5, price=0.8, shelf=0.3, text=0.3)]
    kin = [
        "~model capacity price",
        "~model ~traits",
        "model traits price pitch",
        "model line price",
    ]
    kin += ["model capacity price", "model ~traits price"]
    drift = {"pitch": 3, "text": 3, "price": 0.3, "shelf": 3, "~traits": 1}
    blocks |= {"shelf": line, "weight": w.amount, "box": lambda: w.code("#.# x #.# x #.# in")}
    columns += w.some(weight=0.35, box=0.3)
    drift |= {"weight": 1.5, "box": 2}
    return Kind(
        blocks, columns, kin, drift, {"title": title}, ("pairs", "pairs", "few"), (0.3, 0.6, 0.8)
    )


def papers(w):
    rng = w.rng
    blocks = {
        "authors": lambda: ", ".join(f"{w.first()} {w.last()}" for _ in range(rng.randint(1, 4))),
        "title": lambda: w.phrase(3, 11),
        "venue": functools.partial(rng.choice, [w.phrase(1, 6) for _ in range(12)]),
        "year": w.year,
        "pages": lambda: w.code("###-###"),
    }
    columns = ["title", "authors", *w.some(venue=0.8, year=0.9, pages=0.4)]
    columns = rng.choice([columns] * 4 + [["citation"]])
    kin = ["title year pages venue", "~title year pages venue", "title authors pages"]
    joined = {"citation": "{authors}. {title}. {venue}, {year}|{authors} ({year}) {title} {pages}"}
    return Kind(blocks, columns, kin, {"venue": 0.7}, joined, ("pairs", "few", "many", "skewed"))


def institutions(w):
    """One text, which may name a part of the institution and the place where it is."""
    rng, sort, subject = w.rng, w.few(8, head=0.5), w.few(40)
    unit, country = w.few(4, head=0.5), w.few(25)

    def seat():
        town, own = w.rare(), w.rare()
        name = rng.choice(
            ["{s} of {t}", "{t} {s}", "{o} {s}", "{o} {s} of {u}", "{o}", "{o} {p} {s}"]
        )
        name = name.format(s=sort(), t=town, o=own, u=subject(), p=w.last())
        return {"name": name, "town": rng.choice([town, town, w.town()]), "country": country()}

    blocks = {
        "seat": seat,
        "part": lambda: f"{unit()} of {subject()} {subject() if rng.random() < 0.6 else ''}",
        "postcode": lambda: w.code("#####"),
        "street": lambda: w.home()["address"],
    }
    forms = ["{name}", "{name}, {country}", "{name}, {town}", "{name}, {town}, {country}"]
    forms += ["{part}, " + form for form in forms] * rng.choice([0, 1, 1])
    forms += ["{name}, {street}, {town} {postcode}"]
    kin = ["~name postcode street part", "name postcode street part"]
    blocks["name"] = lambda: {} if rng.random() < 0.7 else {"name": seat()["name"]}
    sizes = "few", "many", "skewed", "skewed"
    return Kind(blocks, ["text"], kin, {"part": 1.2}, {"text": "|".join(forms)}, sizes)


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
    makers += [lambda: w.phrase(1, 4), lambda: w.phrase(5, 20), lambda: w.code("@@####")]
    makers += [lambda: w.home()["address"], lambda: w.code("########"), lambda: w.code("##")]
    blocks = {f"c{n}": rng.choice(makers) for n in range(rng.randint(2, 12))}
    blocks["label"] = rng.choice([w.last, w.first, lambda: w.phrase(2, 4), w.amount])
    columns = list(blocks)
    kin = [" ".join(["label", *rng.sample(columns, rng.randrange(len(columns)))]) for _ in range(3)]
    return Kind(blocks, columns, kin, dict.fromkeys(columns[1:-1:3], 0.4))


KINDS = {
    kind.__name__: kind
    for kind in (
        *(people, households, firms, places, songs, books, products),
        *(papers, institutions, names, payments, anything),
    )
}


class Typist:
    """The mistakes of one table. Each column has its own rate of each."""

    def __init__(self, world, kind):
        self.w, self.rng, self.kind = world, world.rng, kind
        rng = self.rng
        self.care = 0 if rng.random() < 0.15 else world.spread(0.03, 0.45)
        self.gaps = rng.choice([0, 0.02, 0.05, 0.12, 0.2, 0.35] if self.care else [0, 0, 0, 0.05])
        # Catalogues reword everything and mistype nothing, and people are careful with codes.
        self.slips = rng.choice([0.1, 1, 1, 1]) * (0.1 if "model" in kind.blocks else 1)
        self.digit_slips = rng.choice([0.1, 0.5, 1, 1.5])
        self.unevenness = rng.choice([0, 0.5, 1])
        self.drift = {name: most * rng.random() ** 2 for name, most in kind.drift.items()}
        self.misplaced = rng.choice([0, 0, 0, 0.03, 0.15])
        self._rates = {}

    def rates(self, column):
        """The chance of each mistake, what a blank reads, and how far amounts stray."""
        if column not in self._rates:
            rng, care = self.rng, self.care
            wording, wrong = rng.choice([0.3, 1, 2]), rng.choice([0, 0.05, 0.2, 0.5])
            wrong *= column not in ("model", "invoice", "text")
            usual = self.gaps, care * self.slips, care * wording, care * wrong
            rates = [min(0.7, rate * rng.lognormvariate(-0.2, 0.8)) for rate in usual]
            if column in ("stem", "song", "title", "name", "line", "label"):
                rates[0] /= 10
            blank = rng.choice(_PLACEHOLDERS) if rng.random() < 0.06 else ""
            is_restyled = rng.random() < (0.5 if column in ("length", "year", "text") else 0.08)
            restyling = is_restyled * rng.random() * min(0.7, 5 * care)
            # Two sources seldom give the very same price, weight or position.
            straying = 0.9 if care and rng.random() < 0.5 else 5 * care
            jitter = (
                self.w.spread(1e-3, 0.5) if column in ("lat", "lon") else self.w.spread(3e-3, 0.3)
            )
            self._rates[column] = (*rates, restyling, blank, straying, jitter)
        return self._rates[column]

    def entered(self, thing, others, is_faithful):
        """A record of the thing. Wrong values come from the `others`."""
        rng, record = self.rng, dict(thing)
        haste = rng.lognormvariate(-0.3 * self.unevenness, self.unevenness)
        if not is_faithful:
            for step, chance in self.drift.items():
                if rng.random() < chance * min(1, 10 * self.care):
                    _change(self.w, self.kind, record, step)
        for column, value in record.items():
            blank, slip, wording, wrong, restyling, placeholder, straying, jitter = self.rates(
                column
            )
            slip, wording, wrong = (min(0.8, haste * rate) for rate in (slip, wording, wrong))
            if rng.random() < blank * (0.5 if is_faithful else 1):
                record[column] = placeholder if isinstance(value, str) else ""
            elif is_faithful:
                continue
            elif rng.random() < wrong:
                record[column] = rng.choice(others)[column]
            elif isinstance(value, float):
                if rng.random() < straying:
                    size = 0.1 if column in ("lat", "lon") else 2 * value
                    record[column] = round(
                        abs(value + rng.gauss(0, jitter * size)), rng.choice([2, 4])
                    )
            elif value:
                value = self._reworded(value) if rng.random() < wording else value
                value = self._restyled(value) if rng.random() < restyling else value
                slip *= self.digit_slips if value[-1].isdigit() else 1
                for _ in range(1 + len(value) // 40):
                    while rng.random() < slip:
                        value, slip = self._mistyped(value), slip / 2
                record[column] = value
        for column, forms in self.kind.joined.items():
            record[column] = " ".join(rng.choice(forms.split("|")).format(**record).split())
        cells = [record[column] for column in self.kind.columns]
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

    def _restyled(self, text):
        """The same value in another source's format: other units, or with more or less detail."""
        rng, words = self.rng, text.split()
        if text.isdigit():
            minutes, seconds = divmod(int(text), 60)
            return rng.choice([f"{minutes}:{seconds:02}", f"{text}000", text[-2:], f"no {text}"])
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
            at, way = rng.randrange(len(words)), rng.randrange(8)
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
        at = rng.choice(digits)
        return f"{value[:at]}{(int(value[at]) + rng.randint(1, 9)) % 10}{value[at + 1 :]}"
    if len(words) > 6:
        kept = rng.uniform(0.1, 0.7)
        return " ".join(word if rng.random() < kept else w.word() for word in words)
    if len(words) > 1 and rng.random() < 0.6:
        words[rng.randrange(len(words))] = rng.choice([w.word, w.rare])()
        return " ".join(words)
    return f"{value} {rng.choice([w.filler(), w.rare(), str(rng.randint(2, 5))])}"


def _things(w, kind, count):
    """Things that differ in what the table shows of them."""
    rng, things = w.rng, {}
    related = rng.choice(kind.related)
    odds, terse = [rng.random() ** 3 for _ in kind.kin], rng.choice([0, 0, 0.03, 0.1])
    made = []
    for _ in range(3 * count):
        has_kin, w.is_terse = made and rng.random() < related, rng.random() < terse
        thing = dict(rng.choice(made)) if has_kin else {}
        for step in rng.choices(kind.kin, odds)[0].split() if has_kin else kind.blocks:
            _change(w, kind, thing, step)
        written = {name: form.split("|")[0].format(**thing) for name, form in kind.joined.items()}
        if things.setdefault(tuple((thing | written)[c] for c in kind.columns), thing) is thing:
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
    sides = [[], []]
    for entity, (thing, size) in enumerate(zip(things, sizes, strict=False)):
        for copy in range(size):
            cells = typist.entered(thing, things, has_originals and copy == 0)
            is_right = copy > 0 if size > 1 else rng.random() > left_share
            sides[two_tables and is_right].append([*cells, *(draw() for draw in asides), entity])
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
