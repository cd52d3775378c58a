"""Boosted trees, by LightGBM, that go on from an earlier prediction of a quantity or of shares."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from nearwise._core.optional import SlowImport
from nearwise._core.statistics import softmax
from nearwise._core.threads import give_way
from nearwise._predict.tree_arrays import TreeArrays

_FEWEST_ROWS = 150  # On fewer rows, trees add nothing to the other models but time.
# Rounds times rows times trees a round. It holds the time level on large tables, which then get
# larger steps and lose a little accuracy.
_MOST_WORK, _MOST_ROUNDS, _FEWEST_ROUNDS = 4e7, 400, 40
_ROWS_FOR_A_LEAF, _FEWEST_LEAVES, _MOST_LEAVES = 800, 16, 255
_ROUNDS_A_CHECK, _PATIENCE = 10, 3  # Boosting stops after this many checks without a gain.
_SETTINGS = {
    "feature_fraction": 0.6,
    "min_data_in_leaf": 10,
    "min_data_per_group": 20,
    # Without this penalty, the steps for a very rare class can diverge.
    "lambda_l2": 5,
    "metric": "None",
    "verbose": -1,
    # The folds share out the threads, so that no result depends on their number.
    "num_threads": 1,
    "force_row_wise": True,
}
# LightGBM imports scikit-learn and pandas, which takes over a second.
_LIGHTGBM = SlowImport("lightgbm", seconds=1.0)
_SECONDS_A_WALK = 2e-7  # What NumPy takes to lead one row through one tree.


@dataclass(frozen=True, eq=False)
class BoostedTrees:
    """LightGBM's model as its own text, and each class's least share to start from."""

    text: str
    floors: np.ndarray

    @cached_property
    def _booster(self) -> Any:
        import lightgbm

        return lightgbm.Booster(model_str=self.text)

    @cached_property
    def _arrays(self) -> TreeArrays:
        return TreeArrays.of(self.text)

    @cached_property
    def _n_trees(self) -> int:
        return self.text.count("\nTree=")

    def predict(self, inputs: np.ndarray, earlier: np.ndarray) -> np.ndarray:
        """The `earlier` predictions, corrected."""
        if _LIGHTGBM.can_wait(_SECONDS_A_WALK * (len(inputs) + 10) * self._n_trees):
            steps = self._arrays.scores(inputs)
        else:
            steps = self._booster.predict(inputs, raw_score=True, num_threads=1)
        scores = _scores(earlier, self.floors) + steps.reshape(len(earlier), -1)
        if earlier.shape[1] == 2:
            scores = np.column_stack([np.zeros(len(scores)), scores])
        return scores if earlier.shape[1] == 1 else softmax(scores)


def _scores(values: np.ndarray, floors: np.ndarray) -> np.ndarray:
    """A quantity as it is, and shares as the log odds that boosting adds to."""
    if values.shape[1] == 1:
        return values
    logarithms = np.log(np.maximum(values, 0) + floors)
    return np.asarray(np.diff(logarithms) if values.shape[1] == 2 else logarithms)


def boost(
    inputs: np.ndarray,
    n_categories: int,
    earlier: np.ndarray,
    outputs: np.ndarray,
    weights: np.ndarray,
    held: np.ndarray,
) -> tuple[BoostedTrees | None, np.ndarray]:
    """The trees, if any improve the `held` rows, and all rows' predictions with them."""
    n, n_outputs = int(np.sum(~held)), outputs.shape[1]
    if n < _FEWEST_ROWS:
        return None, earlier
    import lightgbm

    n_trees = n_outputs if n_outputs > 2 else 1
    work = n * n_trees * max(inputs.shape[1] / 25, 1)
    most_rounds = max(min(_MOST_ROUNDS / n_trees**0.75, _MOST_WORK / work), _FEWEST_ROUNDS)
    settings = _SETTINGS | {
        "objective": {1: "l2", 2: "binary"}.get(n_outputs, "multiclass"),
        "num_class": n_trees,
        "learning_rate": float(np.clip(30 / most_rounds, 0.08, 0.2)),
        "num_leaves": int(np.clip(n / _ROWS_FOR_A_LEAF, _FEWEST_LEAVES, _MOST_LEAVES)),
        # Many rows can tell single days apart, which takes more bins.
        "max_bin": int(np.clip(n / 200, 255, 1023)),
    }
    floors = 0.2 * outputs[~held].mean(axis=0) + 1e-6
    labels = outputs[:, 0] if n_outputs == 1 else outputs.argmax(axis=1)
    starts = _scores(earlier, floors).squeeze()
    training, validation = (
        {"data": inputs[at], "label": labels[at], "weight": weights[at], "init_score": starts[at]}
        for at in (~held, held)
    )
    data = lightgbm.Dataset(**training, categorical_feature=[*range(n_categories)], params=settings)
    booster = lightgbm.Booster(settings, data)
    # LightGBM keeps one thread count for the process, and a call that names none resets it to all.
    shared = data.get_params() | {"num_threads": 1}
    booster.add_valid(data.create_valid(**validation, params=shared), "held")
    current, best, best_round = earlier.copy(), earlier, 0

    def record(predictions: np.ndarray, rows: Any) -> tuple[str, float, bool]:
        """LightGBM shows its running predictions to a metric, which saves making them again."""
        if n_outputs == 2:
            predictions = np.column_stack([1 - predictions, predictions])
        current[~held if rows is data else held] = predictions.reshape(-1, n_outputs)
        return "unused", 0.0, False

    def error(values: np.ndarray) -> float:
        return float(np.sum(weights[held] @ (values[held] - outputs[held]) ** 2))

    for rounds in range(_ROUNDS_A_CHECK, int(most_rounds) + 1, _ROUNDS_A_CHECK):
        for _ in range(_ROUNDS_A_CHECK):
            booster.update()
        give_way()
        booster.eval_valid(record)
        if error(current) < error(best):
            booster.eval_train(record)
            best, best_round = current.copy(), rounds
        elif rounds - best_round >= _PATIENCE * _ROUNDS_A_CHECK:
            break
    if best_round == 0:
        return None, earlier
    return BoostedTrees(booster.model_to_string(best_round), floors), best
