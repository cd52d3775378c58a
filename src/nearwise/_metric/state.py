"""Everything that a metric consists of, checked once, as a header and arrays."""

import dataclasses
import hashlib
import json
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from nearwise._core import sparse
from nearwise._metric.feature_map import FeatureMap
from nearwise._metric.forms import Factor, SparseMatrix, frozen
from nearwise._metric.provenance import Provenance
from nearwise.tables._encoding import Encoding
from nearwise.tables._features import FeatureSpace

_ARRAY_TYPES = dict.fromkeys(("components", "data", "center", "spread", "reach"), "<f8")
_ARRAY_TYPES |= dict.fromkeys(("indices", "indptr", "hashes"), "<i8")


@dataclasses.dataclass(frozen=True, eq=False)
class State:
    """The fields of a `Metric`.

    A row passes through `encoding`, `feature_map`, `center` and `form`, in that order.
    """

    form: Factor | SparseMatrix
    center: Any = None
    cosine: bool = False
    feature_names: Any = None
    spread: Any = None  # The training columns' standard deviations.
    ordered: bool = False  # Whether the first rows of L are the ones to keep.
    encoding: Encoding | None = None
    provenance: Provenance = dataclasses.field(default_factory=Provenance)
    feature_map: FeatureMap | None = None
    # With a feature map, the distance moved by a typical change of each feature. A linear metric
    # needs no such record, since its matrix shows the same.
    reach: Any = None

    def __post_init__(self) -> None:
        (k, width), d = self.form.shape, self.n_features
        if min(k, d) == 0:
            raise ValueError(f"A metric needs a feature and a component; got shape {(k, d)}.")
        if self.feature_map and (self.feature_map.n_outputs != width or self.reach is None):
            raise ValueError("The metric's non-linear step does not fit its linear map.")
        clean: dict[str, Any] = {"cosine": bool(self.cosine), "ordered": bool(self.ordered)}
        for name, size in (("center", width), ("spread", d), ("reach", d)):
            if (given := getattr(self, name)) is not None:
                clean[name] = frozen(given)
                if clean[name].shape != (size,) or not np.isfinite(clean[name]).all():
                    raise ValueError(f"{name} must be {size} finite numbers, one for each feature.")
        names = self.feature_names if self.encoding is None else self.encoding.feature_names
        if names is not None:
            clean["feature_names"] = tuple(map(str, names))
            if len(names) != d:
                raise ValueError(f"Got {len(names)} feature names for {d} features.")
        self.__dict__.update(clean)

    @property
    def n_features(self) -> int:
        return self.feature_map.n_features if self.feature_map else int(self.form.shape[1])

    @property
    def space(self) -> FeatureSpace:
        return FeatureSpace(self.n_features, self.feature_names, self.encoding)

    def __reduce__(self) -> tuple[Any, ...]:
        return State.from_parts, (self.header(), self.arrays())  # Arrays come back read-only.

    def replace(self, **changes: Any) -> "State":
        return dataclasses.replace(self, **changes)

    def header(self) -> dict[str, Any]:
        return {
            "form": self.form.name,
            "cosine": self.cosine,
            "ordered": self.ordered,
            "feature_names": self.feature_names,
            "recipe": None if self.encoding is None else self.encoding.to_parts()[0],
            "info": self.provenance.to_info(),
        }

    def arrays(self) -> dict[str, np.ndarray]:
        """The map's arrays, as float64 or int64 on every platform, and then the encoding's."""
        own = {**self.form.arrays(), "center": self.center, "spread": self.spread}
        if self.feature_map is not None:
            own |= {"reach": self.reach, **self.feature_map.arrays()}
        own["hashes"] = self.provenance.hashes
        arrays = {
            name: np.ascontiguousarray(array, "<f8" if array.dtype.kind == "f" else "<i8")
            for name, array in own.items()
            if array is not None
        }
        return arrays | ({} if self.encoding is None else self.encoding.to_parts()[1])

    @staticmethod
    def from_parts(header: dict[str, Any], arrays: Mapping[str, np.ndarray]) -> "State":
        """The state of a file of any version. What an earlier version lacks stays unset."""
        for name, dtype in _ARRAY_TYPES.items():
            if name in arrays and arrays[name].dtype != dtype:
                raise ValueError(f"{name!r} is not a {np.dtype(dtype)} array")
        recipe = header["recipe"]
        form: Factor | SparseMatrix
        if header["form"] == Factor.name:
            form = Factor(arrays["components"])
        elif header["form"] == SparseMatrix.name:
            d = len(arrays["indptr"]) - 1
            M = sparse.csr_array((arrays["data"], arrays["indices"], arrays["indptr"]), (d, d))
            M.check_format(full_check=True)  # SciPy's loops trust the indices.
            form = SparseMatrix(M)
        else:
            raise ValueError(f"unknown form {header['form']!r}")
        return State(
            form,
            center=arrays.get("center"),
            cosine=header["cosine"],
            feature_names=header["feature_names"],
            spread=arrays.get("spread"),
            ordered=header["ordered"],
            encoding=None if recipe is None else Encoding.from_parts(recipe, arrays),
            provenance=Provenance.from_info(header["info"], arrays.get("hashes")),
            feature_map=FeatureMap.from_arrays(arrays),
            reach=arrays.get("reach"),
        )

    @cached_property
    def digest(self) -> bytes:
        """Equal for equal states."""
        digest = hashlib.sha256(json.dumps(self.header(), sort_keys=True).encode())
        for name, array in self.arrays().items():
            digest.update(f"{name}{array.shape}".encode())
            digest.update(np.ascontiguousarray(array).data)
        return digest.digest()
