"""Places: a latitude with its longitude."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from nearwise.tables._cells import Cells, Spelling
from nearwise.tables._text import shown
from nearwise.tables.kinds.base import Context
from nearwise.tables.kinds.measured import Measured
from nearwise.tables.kinds.number import Number

if TYPE_CHECKING:
    import polars as pl

EARTH_RADIUS = 6371.0  # kilometres
_EDGE = r"(?:(?<![A-Za-z])|(?<=[a-z])(?=L))"
_LATITUDE = re.compile(rf"{_EDGE}(?i:lat(itude)?)(?![a-z])")
_LONGITUDE = re.compile(rf"{_EDGE}(?i:lng|lon(gitude|g)?)(?![a-z])")


@dataclass(frozen=True, eq=False, kw_only=True)
class Place(Measured):
    """Kilometres east, north and up from the training rows' `centre`, in straight lines.

    Distances are then true everywhere, near the poles and across the 180th meridian too. `name`
    is the column of latitudes.
    """

    kind = "place"

    longitude: str
    centre: tuple[float, float] = (0.0, 0.0)

    @classmethod
    def suits(cls, cells: Cells) -> bool:
        if (pair := _pair_by_name(cells)) is None:
            return False
        try:
            cls(pair[0], longitude=pair[1]).degrees(cells.spelled(cls.spelling(cells)))
        except ValueError:
            return False
        return True

    @classmethod
    def spelling(cls, cells: Cells) -> Spelling:
        return Spelling(Number.spelling(cells).decimal)

    @classmethod
    def parse(cls, cells: Cells) -> pl.Series:
        return Number.parse(cells)

    @classmethod
    def fit(cls, cells: Cells, context: Context) -> Place:
        places = [name for name, kind in context.kinds.items() if kind == cls.kind]
        pair = _pair_by_name(cells)
        if pair is None or not set(pair) <= set(places):
            first = places.index(cells.name) // 2 * 2
            if first + 1 == len(places):
                raise ValueError(
                    f"The place {shown(cells.name)} lacks its other half. Give the kind 'place' "
                    "to a latitude and then to its longitude."
                )
            pair = places[first], places[first + 1]
        points = _points(*cls(pair[0], longitude=pair[1]).degrees(cells))
        x, y, z = np.nansum(points, axis=0)
        centre = np.degrees([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)]).round(4).tolist()
        column = cls(pair[0], longitude=pair[1], centre=tuple(centre))
        return column.fitted(cells)

    @property
    def sources(self) -> tuple[str, ...]:
        return self.name, self.longitude

    @property
    def parts(self) -> tuple[str, ...]:
        return tuple(f"{self.name}, {self.longitude} ({way})" for way in ("east", "north", "up"))

    def degrees(self, cells: Cells) -> tuple[np.ndarray, np.ndarray]:
        """The latitudes and the longitudes of the rows in which these cells stand."""
        north, east = (Cells(cells.table, name, cells.spelling) for name in self.sources)
        latitudes, longitudes = Number.numbers(north), Number.numbers(east)
        north.check(np.abs(latitudes) > 90, "is not a latitude in degrees")
        east.check(np.abs(longitudes) > 360, "is not a longitude in degrees")
        return latitudes, longitudes

    @property
    def axes(self) -> np.ndarray:
        """The directions east, north and up at the centre, as rows."""
        latitude, longitude = self.centre
        latitudes = np.array([0, latitude + 90, latitude])
        return _points(latitudes, np.array([longitude + 90, longitude, longitude]))

    def measure(self, cells: Cells) -> np.ndarray:
        return EARTH_RADIUS * (_points(*self.degrees(cells)) @ self.axes.T - [0, 0, 1])

    def describe(self, spelling: Spelling) -> str:
        return "place on the globe"


def _points(latitudes: np.ndarray, longitudes: np.ndarray) -> np.ndarray:
    """Points on the unit sphere. Where either angle is NaN, so is the whole point."""
    up, round_ = np.radians(latitudes + 0 * longitudes), np.radians(longitudes)
    return np.column_stack([np.cos(up) * np.cos(round_), np.cos(up) * np.sin(round_), np.sin(up)])


def _pair_by_name(cells: Cells) -> tuple[str, str] | None:
    """The latitude and longitude of which this column is one, such as start_lat and start_lon."""
    if not (_LATITUDE.search(cells.name) or _LONGITUDE.search(cells.name)):
        return None
    names = cells.table.columns
    longitudes = {_LONGITUDE.sub("", n).casefold(): n for n in names if _LONGITUDE.search(n)}
    for latitude in filter(_LATITUDE.search, names):
        longitude = longitudes.get(_LATITUDE.sub("", latitude).casefold())
        if longitude is not None and cells.name in (latitude, longitude):
            return latitude, longitude
    return None
