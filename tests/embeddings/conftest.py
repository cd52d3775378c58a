import json

import numpy as np
import pytest

from tests.cli.conftest import run  # noqa: F401  The command's fixture serves here too.


@pytest.fixture
def trec_eval():
    """Mean scores by pytrec_eval, from each query's similarity to each document."""
    pytrec_eval = pytest.importorskip("pytrec_eval")

    def scores(similarities, judged, grades, k):
        qrels = {}
        for (query, document), grade in zip(judged, grades, strict=True):
            qrels.setdefault(str(query), {})[str(document)] = int(grade)
        # trec_eval reads similarities in single precision, so it is given their ranks.
        ranks = similarities.argsort(axis=1).argsort(axis=1).astype(float)
        found = {str(q): {str(d): r for d, r in enumerate(row)} for q, row in enumerate(ranks)}
        names = {
            "ndcg_at_k": f"ndcg_cut_{k}",
            "recall_at_k": f"recall_{k}",
            "mrr": "recip_rank",
            "precision_at_1": "P_1",
            "precision_at_k": f"P_{k}",
            "hit_rate_at_k": f"success_{k}",
        }
        each = pytrec_eval.RelevanceEvaluator(qrels, set(names.values())).evaluate(found)
        return {ours: np.mean([q[theirs] for q in each.values()]) for ours, theirs in names.items()}

    return scores


@pytest.fixture
def beir(tmp_path):
    """The folder beir/ of vectors, in which queries have six loud features that mean nothing."""
    rng = np.random.default_rng(0)
    documents = rng.normal(size=(80, 16))
    about = np.arange(300) % 60
    queries = documents[about] + 0.5 * rng.normal(size=(300, 16))
    queries[:, :6] = 3 * rng.normal(size=(300, 6))
    judged = np.array([[q, (about[q] + step) % 80] for q in range(300) for step in (0, 1, 2)])
    grades = np.tile([3, 0, 0], 300) + (np.arange(900) % 30 == 1)

    (folder := tmp_path / "beir" / "qrels").mkdir(parents=True)
    for name, mark, rows in (("corpus", "d", documents), ("queries", "q", queries)):
        records = ({"_id": f"{mark}{i}", "vector": row} for i, row in enumerate(rows.tolist()))
        (folder.parent / f"{name}.jsonl").write_text("\n".join(map(json.dumps, records)))
    for name, part in (("train", slice(600)), ("test", slice(600, None))):
        lines = (f"q{q}\td{d}\t{g}\n" for (q, d), g in zip(judged[part], grades[part], strict=True))
        (folder / f"{name}.tsv").write_text("query-id\tcorpus-id\tscore\n" + "".join(lines))
    return queries, documents, judged[600:], grades[600:]
