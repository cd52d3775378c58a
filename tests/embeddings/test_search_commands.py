import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

import nearwise as nw
from nearwise._metric.value import with_provenance
from nearwise.evaluation import retrieval_scores


def means(outcome):
    return {name: result["mean"] for name, result in outcome.json()["results"].items()}


def test_a_beir_folder_is_learned_from_and_scored_as_trec_eval_would(run, beir, trec_eval):
    queries, documents, judged, grades = beir
    assert "on 200 queries and 80 documents" in run("fit beir -o s.metric").err
    outcome = run("evaluate s.metric beir --cutoff 5 --json")
    scores, metric = means(outcome), nw.load("s.metric")
    for name, distances in (
        ("cosine", cdist(queries, documents, "cosine")),
        ("saved metric", metric.pairwise(queries, documents)),
    ):
        expected = trec_eval(-distances, judged, grades, 5)
        assert {key: scores[name][key] for key in expected} == pytest.approx(expected)
    assert scores["saved metric"]["ndcg_at_k"] > scores["cosine"]["ndcg_at_k"] + 0.3
    assert "too good" not in outcome.err
    assert "too good" in run("evaluate s.metric beir --qrels beir/qrels/train.tsv", status=1).err
    assert "d59" in run("search s.metric beir/corpus.jsonl beir/queries.jsonl -k 1").out


def test_without_a_metric_each_query_is_held_out(run, beir):
    files = "beir/corpus.jsonl --queries beir/queries.jsonl --judgements beir/qrels/test.tsv"
    held_out = means(run(f"evaluate {files} --folds 3 --json"))
    run(f"fit {files} -o s.metric")
    assert "learned from all these queries" in run(f"evaluate s.metric {files}", status=1).err
    # Without its hashes the metric cannot know the queries, and shows what a leak would score.
    with_provenance(nw.load("s.metric"), hashes=None, n_samples=None).save("blind.metric")
    flattered = means(run(f"evaluate blind.metric {files} --json"))
    assert held_out["cosine"] == pytest.approx(flattered["cosine"])
    assert held_out["cosine"]["mrr"] + 0.2 < held_out["adapter"]["mrr"]
    assert held_out["adapter"]["mrr"] < flattered["saved metric"]["mrr"]
    assert means(run(f"evaluate {files} -m cosine --json")) == {"cosine": flattered["cosine"]}


def test_search_reads_titles_as_the_fit_did(run, tmp_path):
    titles = ["cats", "dogs", "fish"]
    documents = pd.DataFrame({"_id": titles, "title": titles, "text": "all about these pets"})
    documents.to_json(tmp_path / "c.jsonl", orient="records", lines=True)
    (tmp_path / "q.csv").write_text("_id,text\n1,my cats\n2,my dogs\n3,my fish\n")
    (tmp_path / "j").write_text("1 0 cats 1\n2 0 dogs 1\n3 0 fish 1\n")
    run("fit c.jsonl --queries q.csv --qrels j -o s.metric")
    found = run("search s.metric c.jsonl q.csv -k 1").rows()
    assert [row["match"] for row in found] == titles


def test_an_empty_document_is_not_near_everything(run, tmp_path):
    np.save(tmp_path / "d.npy", [[0.3, 0.9, 0.3], [0, 0, 0]])
    np.save(tmp_path / "q.npy", [[1.0, 0, 0]])
    (tmp_path / "j").write_text("0 0 0 1\n")
    scores = means(run("evaluate d.npy --queries q.npy --qrels j -m cosine --json"))
    assert scores["cosine"]["mrr"] == 1


@pytest.fixture
def marked(tmp_path):
    y = np.arange(240) % 8
    X = np.random.default_rng(0).normal(size=(240, 12)) + 2 * np.eye(8, 12)[y]
    frame = pd.DataFrame(X).add_prefix("e").assign(label=[f"c{c}" for c in y], split="train")
    frame.loc[160:, "split"] = "test"
    frame.to_csv(tmp_path / "rows.csv", index=False)
    return X, y


def test_marked_rows_search_the_others(run, marked):
    X, y = marked
    Z = nw.EmbeddingAdapter().fit(X[:160], y[:160]).transform(X)
    expected = retrieval_scores(Z[160:], y[160:], Z[:160], y[:160])
    scores = means(run("evaluate rows.csv --test split=test -m adapter --json"))["adapter"]
    assert scores["map_at_r"] == pytest.approx(expected["map_at_r"], abs=1e-3)
    assert "80 queries searching 160" in run("evaluate rows.csv --test split=test -m cosine").out


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("fit beir -m lmnn -o s.metric", "cannot learn from judged queries. Use adapter"),
        ("fit beir -o s.metric --report r.html", "do not work with judged"),
        ("fit beir --label x -o s.metric", "take the place of labels"),
        ("fit beir/corpus.jsonl --queries beir/queries.jsonl -o s.metric", "--judgements"),
        ("fit beir --qrels beir/qrels/test.tsv -o beir/qrels/test.tsv", "would replace"),
        ("evaluate beir -k 5", "--cutoff"),
        ("evaluate beir --test a=b", "--test is for labelled rows"),
        ("evaluate rows.csv --cutoff 3", "--cutoff needs"),
        ("evaluate rows.csv --test split", "COLUMN=VALUE"),
        ("evaluate rows.csv --test split=dev", "holds 'train', 'test'"),
        ("evaluate rows.csv --test part=test", "--test names the column 'part'"),
    ],
)
def test_flags_that_cannot_work_are_refused(run, beir, marked, line, cause):
    assert cause in run(line, status=1).err
