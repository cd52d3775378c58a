"""One kind of column, one module. A new kind adds its class to `KINDS`, and nothing else."""

from nearwise.tables.kinds.base import ColumnEncoder
from nearwise.tables.kinds.boolean import Boolean
from nearwise.tables.kinds.category import Category, ManyValued
from nearwise.tables.kinds.clock import Clock
from nearwise.tables.kinds.date import Date, DayFirst, MonthFirst
from nearwise.tables.kinds.duration import Duration
from nearwise.tables.kinds.number import Number
from nearwise.tables.kinds.picture import Picture
from nearwise.tables.kinds.place import Place
from nearwise.tables.kinds.shaped import Shaped
from nearwise.tables.kinds.text import Text
from nearwise.tables.kinds.vector import Vector

# A column gets the first kind that suits it.
_IN_ORDER: tuple[type[ColumnEncoder], ...] = (
    *(Vector, Boolean, Date, DayFirst, MonthFirst, Duration, Clock, Place, Number),
    *(Picture, Text, Category, ManyValued, Shaped),
)
KINDS = {column.kind: column for column in _IN_ORDER}
