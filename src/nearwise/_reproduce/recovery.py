"""SDML's claimed rate: the error against a known sparse M, as the pairs and the features grow."""

from pathlib import Path
from typing import Any

import numpy as np

from nearwise._learners.sdml import SDML
from nearwise._reproduce.findings import Findings, ResultTable, draw_lines
from nearwise.constraints import Pairs

FEATURES = (25, 50, 100, 200, 400)
PAIRS = (250, 1000, 4000, 16000)
REPEATS = 3

_NORMS: dict[str, Any] = {"Frobenius": "fro", "spectral": 2}


def _errors(n: int, d: int, rng: np.random.Generator) -> list[float]:
    """Similar pairs differ by N(0, M⁻¹), so with η = 1/n and a faint prior, P estimates M⁻¹."""
    M = np.eye(d) + 0.3 * (np.eye(d, k=1) + np.eye(d, k=-1))
    differences = rng.normal(size=(n, d)) @ np.linalg.inv(np.linalg.cholesky(M))
    pairs = Pairs(np.arange(2 * n).reshape(2, n).T, n_samples=2 * n)
    model = SDML(eta=1 / n, alpha=np.sqrt(np.log(d) / n), prior=np.full(d, 1e9), scale=False)
    model.fit(np.vstack([differences, -differences]) / 2, constraints=pairs)
    return [float(np.linalg.norm(model.metric_.matrix() - M, norm)) for norm in _NORMS.values()]


def recovery(folder: Path, rng: np.random.Generator) -> Findings:
    """The errors on a grid, and the powers of n and d that fit them."""
    runs = [[[_errors(n, d, rng) for n in PAIRS] for d in FEATURES] for _ in range(REPEATS)]
    errors = dict(zip(_NORMS, np.moveaxis(np.mean(runs, axis=0), -1, 0), strict=True))
    n, d = np.meshgrid(PAIRS, FEATURES)
    design = np.column_stack([np.log(n.ravel()), np.log(d.ravel()), np.ones(n.size)])
    powers = {
        norm: np.linalg.lstsq(design, np.log(values / np.sqrt(np.log(d))).ravel())[0][:2]
        for norm, values in errors.items()
    }

    def draw(figure: Any) -> None:
        for ax, (norm, values) in zip(figure.subplots(1, 2), errors.items(), strict=True):
            lines = {f"d = {size}": row for size, row in zip(FEATURES, values, strict=True)}
            labels = {"xlabel": "similar pairs, n", "ylabel": f"{norm} error"}
            draw_lines(ax, PAIRS, lines, xscale="log", yscale="log", **labels)
        ax.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))

    rows = [[f"Measured, {norm} norm", f"{a:.2f}", f"{b:.2f}"] for norm, (a, b) in powers.items()]
    table = ResultTable(
        "sdml-recovery",
        "The fit of error ∝ nᵃ · dᵇ · √(log d), for a tridiagonal M.",
        ["Error", "a", "b"],
        [["Claimed, Frobenius norm", "-0.50", "0"], *rows],
    )
    values = {"features": FEATURES, "pairs": PAIRS, "errors": errors, "powers": powers}
    return Findings("SDML's rate of recovery", [table], values, {"sdml-recovery": draw})
