"""`Collection`: documents, queries and graded judgements, to tune a search and to score it."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from nearwise._core.messages import LearnerName, Message
from nearwise._core.notes import collected, note, tell
from nearwise._core.sphere import with_pole
from nearwise._metric import views
from nearwise._metric.value import Metric, with_provenance
from nearwise.io._datasets.dataset import Dataset
from nearwise.tables._rows import in_memory


@dataclass(frozen=True, eq=False, repr=False)
class Collection:
    """What `read_collection` gives. Its constructor is private.

    Attributes
    ----------
    documents, queries : Dataset
        The rows, with their `ids`. Only the queries that have a judgement are here.
    judged : array of shape (n_judgements, 2)
        The position of a query, and that of a document, or −1 for one that is not in the file.
    grades : array of shape (n_judgements,)
        Above 0 for a relevant document, and higher for a better one.
    """

    documents: Dataset
    queries: Dataset
    judged: np.ndarray
    grades: np.ndarray
    # Whether each document's title was put before its text, as it must be when they are indexed.
    _titled: bool = field(default=False, kw_only=True)

    def fit(self, learner: Any) -> Metric:
        """Fit a copy of an `EmbeddingAdapter` on the judgements, or of a `Baseline` without."""
        from sklearn.base import clone
        from sklearn.utils import get_tags

        if not hasattr(learner, "fit_queries"):
            if get_tags(learner).target_tags.required:
                raise ValueError(
                    Message(
                        "{name} cannot learn from judged queries. Use {learner:EmbeddingAdapter}.",
                        name=LearnerName(type(learner).__name__),
                    )
                )
            return self._recorded(self.documents.fit(learner))
        learner = clone(learner)
        if learner.encoder is None:
            learner.set_params(encoder=self.documents.encoder)
        present, good = self.judged[:, 1] >= 0, self.grades > 0
        learner.fit_queries(
            self.queries.X,
            self.documents.X,
            self.judged[present & good],
            weights=self.grades[present & good],
            irrelevant=self.judged[present & ~good],
        )
        # Any score searches the same documents. It is too good only if it asks the same queries.
        # So the metric remembers those, and all of them, to tell exactly which may be scored.
        hashes = views.space(learner.metric_).hashes(in_memory(self.queries.X))
        known = None if hashes is None else np.sort(hashes).view(np.int64)
        metric = with_provenance(learner.metric_, hashes=known)
        return self._recorded(self.documents.with_layout(metric))

    def _recorded(self, metric: Metric) -> Metric:
        return with_provenance(
            metric, layout=replace(metric.provenance.layout, titled=self._titled)
        )

    def evaluate(
        self, learner: Any, *, k: int = 10, cv: int = 5, random_state: Any = 0, n_jobs: Any = None
    ) -> dict[str, dict[str, float]]:
        """The `graded_scores` of the features' plain cosine, and of a metric or a learner.

        A `Metric` is scored on the queries that it did not learn from. A learner is fitted `cv`
        times, and each query is scored by the fit that did not see it.

        Returns
        -------
        dict
            The scores under the keys ``before`` and ``after``.
        """
        from nearwise.constraints._folds import row_folds

        if not isinstance(learner, Metric) and not hasattr(learner, "fit_queries"):
            learner = self.fit(learner)
        if isinstance(learner, Metric):
            return self._unseen_by(learner)._scores(learner, k, n_jobs)
        folds, shares = [], list[float]()
        for train, test in row_folds(len(self.queries), cv, None, None, random_state):
            with collected() as notes:
                folds.append(self._of(test)._scores(self._of(train).fit(learner), k, n_jobs))
            # Every fold would say much the same, so the first speaks for all.
            tell(notes if len(folds) == 1 else [])
            shares.append(len(test) / len(self.queries))
        return {
            side: {name: float(np.dot(shares, [f[side][name] for f in folds])) for name in scores}
            for side, scores in folds[0].items()
        }

    def _unseen_by(self, metric: Metric) -> "Collection":
        """The collection less the queries whose judgements a metric was learned from."""
        seen = metric.learned_rows(self.queries.X) if metric.provenance.supervision else None
        if seen is None or not seen.any():
            return self
        if seen.all():
            raise ValueError(
                "The metric was learned from all these queries, so its scores would be too good. "
                "Score it on other queries, or leave out the metric to learn anew in each fold."
            )
        note(f"Queries that the metric was learned from are not scored: {seen.sum():,}.")
        return self._of(np.flatnonzero(~seen))

    def _own_documents(self) -> np.ndarray:
        """For each query, the position of the document that has its id, or −1.

        Such a query is in the corpus, and would be its own best hit, so BEIR leaves that document
        out. One that is judged relevant stays, since paired files may number both sides alike.
        """
        if self.documents.id is None or self.queries.id is None:
            return np.full(len(self.queries), -1)
        places = {name: place for place, name in enumerate(self.documents.ids)}
        own = np.array([places.get(name, -1) for name in self.queries.ids])
        askers, documents = self.judged[self.grades > 0].T
        own[askers[own[askers] == documents]] = -1
        return own

    def _scores(self, metric: Metric, k: int, n_jobs: Any) -> dict[str, dict[str, float]]:
        from nearwise.evaluation._retrieval import graded_scores

        features = metric.encode(self.queries.X), metric.encode(self.documents.X)
        own = self._own_documents()
        plain = Metric.from_diagonal(np.ones(metric.n_features), cosine=True)

        def scores(each: Metric) -> dict[str, float]:
            sides = [each.transform(rows) for rows in features]
            # The extra coordinate puts a row of zeros at right angles to all others.
            queries, documents = map(with_pole, sides) if each.cosine else sides
            return graded_scores(
                queries, documents, self.judged, self.grades, k=k, exclude=own, n_jobs=n_jobs
            )

        return {"before": scores(plain), "after": scores(metric)}

    def _of(self, queries: np.ndarray) -> "Collection":
        """The collection with only some queries, which are given by their sorted positions."""
        kept = np.isin(self.judged[:, 0], queries)
        judged = self.judged[kept]
        judged[:, 0] = np.searchsorted(queries, judged[:, 0])
        some = Dataset(self.queries.table[queries], self.queries.X[queries], self.queries._roles)
        return replace(self, queries=some, judged=judged, grades=self.grades[kept])

    def __repr__(self) -> str:
        return (
            f"Collection({len(self.documents):,} documents, {len(self.queries):,} queries, "
            f"{len(self.grades):,} judgements)"
        )
