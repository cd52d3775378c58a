import io
import itertools
import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_extraction.text import TfidfVectorizer

import nearwise as nw
from nearwise.evaluation import retrieval_scores
from nearwise.exceptions import DataWarning
from nearwise.tables.kinds.media import text_model

SENTENCES = [
    "I lost my card on the train",
    "My bank card has gone missing",
    "What is the exchange rate for euros",
    "How many dollars will one pound buy",
]


def tickets(n, seed):
    """One word tells the topic, and five tell the writer's mood."""
    rng = np.random.default_rng(seed)
    topics = ["refund", "parcel", "login", "invoice"]
    moods = [
        ["dear", "team", "kindly", "please", "thanks", "regards", "grateful", "wonderful"],
        ["awful", "useless", "angry", "never", "again", "worst", "terrible", "shame"],
        ["hey", "quick", "question", "wondering", "maybe", "just", "cheers", "folks"],
    ]
    y = np.arange(n) % 4
    texts = [" ".join([*rng.choice(moods[rng.integers(3)], 5), topics[label]]) for label in y]
    return pd.DataFrame({"note": texts}), y


def features(texts, **settings):
    encoder = nw.TableEncoder({"note": "text"}, scale=False, **settings)
    return encoder.fit_transform({"note": texts})


def test_a_few_texts_keep_the_cosines_of_their_tfidf():
    def terms(text):
        words = text.lower().split()
        grams = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 4)).build_analyzer()
        pairs = [f"{a} {b}" for a, b in itertools.pairwise(words)]
        return [f"#{phrase}" for phrase in words + pairs] + grams(text)

    oracle = TfidfVectorizer(analyzer=terms, sublinear_tf=True, norm=None)
    T = oracle.fit_transform(SENTENCES).toarray()
    T *= [1 if term[0] == "#" else 0.5 for term in oracle.get_feature_names_out()]
    T /= np.linalg.norm(T, axis=1, keepdims=True)
    Z = features(SENTENCES)
    assert_allclose(Z @ Z.T, T @ T.T, atol=0.005)


def test_learning_finds_the_topic_and_survives_saving():
    (X, y), (new, truth) = tickets(240, 0), tickets(120, 1)
    metric = nw.EmbeddingAdapter().fit(X, y).metric_
    assert retrieval_scores(metric.encode(new), truth)["map_at_r"] < 0.45
    assert retrieval_scores(metric.transform(new), truth)["map_at_r"] > 0.9
    metric.save(stream := io.BytesIO())
    for copy in (nw.load(io.BytesIO(stream.getvalue())), pickle.loads(pickle.dumps(metric))):
        assert_array_equal(copy.transform(new), metric.transform(new))
    assert_array_equal(metric.encode(new[7:8]), metric.encode(new)[7:8])


def test_each_column_of_a_mixed_table_gets_its_kind():
    X, y = tickets(60, 0)
    X["size"], X["topic"] = y * 1.5, [f"topic number {label} here" for label in y]
    X["customer"] = [f"Ann Smith{i}" for i in range(60)]
    X["chinese"] = [f"我的银行卡在火车上丢了{chr(0x4E00 + i)}" for i in range(60)]
    with pytest.warns(DataWarning, match="customer"):
        kinds = nw.TableEncoder().fit(X).kinds_
    assert kinds == {"note": "text", "size": "number", "topic": "category", "chinese": "text"}


@pytest.mark.parametrize(
    ("texts", "query"),
    [
        (SENTENCES, "EXCHNAGE rates, euro?"),
        (["我的卡丢了", "密码忘记了", "欧元汇率是多少"], "请问汇率"),
        (["मेरा कार्ड खो गया", "पासवर्ड भूल गया", "यूरो की दर क्या है"], "यूरो दर"),
    ],
)
def test_misspelt_and_unspaced_texts_find_their_like(texts, query):
    encoder = nw.TableEncoder({"note": "text"}, scale=False).fit({"note": texts})
    scores = encoder.transform({"note": texts}) @ encoder.transform({"note": [query]})[0]
    assert scores.argmax() == 2


def test_blank_and_unknown_texts_count_as_the_average():
    encoder = nw.TableEncoder(scale=False).fit({"note": SENTENCES})
    with pytest.warns(DataWarning, match="1 cell with no word that the metric knows.*ЖЖЖ"):
        Z = encoder.transform({"note": [None, "", "ЖЖЖ"]})
    assert_allclose(Z, [features(SENTENCES).mean(axis=0)] * 3, atol=1e-6)


@pytest.mark.parametrize(
    ("table", "settings", "cause"),
    [
        ({"note": ["!", "!!", "$"]}, {"kinds": {"note": "text"}}, "has no words"),
        ({"size": [1.5, 2, 3]}, {"text_model": "a/b"}, "no column is read as text"),
        ({"note": SENTENCES}, {"text_model": "no such folder"}, "neither a folder nor a name"),
        ({"note": SENTENCES}, {"text_model": Path(__file__).parent}, "has no onnx/model.onnx"),
        ({"note": SENTENCES}, {"text_model": 3}, "name or its folder"),
    ],
)
def test_bad_input_is_named(table, settings, cause):
    with pytest.raises(ValueError, match=cause):
        nw.TableEncoder(**settings).fit(table)


def test_the_real_model_gives_its_published_similarities(minilm):
    # The sentences and the cosines are those of Sentence Transformers' quick start.
    texts = ["The weather is lovely today.", "It's so sunny outside!", "He drove to the stadium."]
    Z = features([*texts, "a much longer text, which is cut " * 200], text_model=minilm)
    assert_allclose((Z @ Z.T)[[0, 0, 1], [1, 2, 2]], [0.6660, 0.1046, 0.1411], atol=2e-4)


def test_a_second_run_embeds_only_new_texts(minilm, monkeypatch):
    first, embedded = features(SENTENCES, text_model=minilm), []
    call = text_model.TextModel.__call__
    monkeypatch.setattr(
        text_model.TextModel, "__call__", lambda self, t: embedded.extend(t) or call(self, t)
    )
    second = features([*SENTENCES[::-1], "a new one"], text_model=minilm)
    assert embedded == ["a new one"]
    assert_array_equal(second[3::-1], first)


def test_a_metric_records_its_model_and_refuses_another(minilm, tmp_path, monkeypatch):
    from huggingface_hub import hf_hub_download

    def fitted(model):
        encoder = nw.TableEncoder(text_model=model)
        nw.Baseline("cosine", encoder=encoder).fit({"note": SENTENCES}).metric_.save(tmp_path / "m")
        text_model.text_model.cache_clear()
        return nw.load(tmp_path / "m")

    from_hub, snapshot = fitted(minilm), Path(hf_hub_download(minilm, "config.json")).parent
    assert f"{minilm} (revision {snapshot.name[:8]})" in from_hub.encoder.describe()["note"]

    shutil.copytree(snapshot, tmp_path / "mini", ignore=shutil.ignore_patterns("*quantized*"))
    metric = fitted(tmp_path / "mini")
    (tmp_path / "models").mkdir()
    moved = (tmp_path / "mini").rename(tmp_path / "models" / "mini")
    with pytest.raises(ValueError, match=r"not there.*NEARWISE_MODELS"):
        metric.transform({"note": ["one"]})
    monkeypatch.setenv("NEARWISE_MODELS", str(moved.parent))
    monkeypatch.setenv("NEARWISE_CACHE", "off")
    assert_array_equal(metric.transform({"note": ["one"]}), from_hub.transform({"note": ["one"]}))

    text_model.text_model.cache_clear()
    (moved / "sentence_bert_config.json").write_text('{"max_seq_length": 4}')
    with pytest.raises(ValueError, match="holds another model"):
        metric.transform({"note": ["one"]})


@pytest.mark.parametrize("seed", range(3))
def test_text_that_says_nothing_about_the_label_changes_no_distance(seed, tmp_path):
    (X, topic), rng = tickets(120, seed), np.random.default_rng(seed)
    y = rng.integers(0, 3, 120)
    X["size"], X["weight"] = rng.normal(y, 0.7), rng.normal(size=120)
    nw.LFDA().fit(X, y).metric_.save(tmp_path / "m")
    with_text, without = nw.load(tmp_path / "m"), nw.LFDA().fit(X.drop(columns="note"), y).metric_
    assert "not counted" in with_text.encoder.describe()["note"]
    assert_allclose(with_text.pairwise(X), without.pairwise(X), rtol=0.02, atol=1e-6)
    weighed = nw.LFDA(encoder=nw.TableEncoder(weights={"note": 1})).fit(X, y)
    for learner in (weighed, nw.LFDA().fit(X, topic)):
        assert "tf-idf" in learner.metric_.encoder.describe()["note"]
