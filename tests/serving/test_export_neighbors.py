"""An export gives the metric's neighbours or is refused, for every kind of column and metric."""

import unicodedata
import uuid

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from PIL import Image

import nearwise as nw
from nearwise._metric import views
from nearwise.export import to_faiss, to_onnx, to_pgvector
from nearwise.tables.kinds import KINDS

pytestmark = pytest.mark.filterwarnings("ignore::nearwise.exceptions.DataWarning")
N = 120
TOWNS = [
    "Ely",
    "St John's Wood",
    "Zürich",
    "Straße",
    "a+b (c)",
    "東京",
    "Москва",
    "007",
    "3.5",
    "NA",
]
SPELLINGS = [
    str.upper,
    str.lower,
    lambda text: f"  {text}\t",
    lambda text: f"\ufeff{text}\xa0",
    lambda text: text.replace(" ", "  ").replace("'", "\u2019") + ".",
    lambda text: unicodedata.normalize("NFD", text),
    lambda text: text.lstrip("0").replace("3.5", "3.50"),
    lambda text: text.replace("Ely", "\uff25ly").replace("NA", "#DIV/0!"),
    lambda text: text + "x",
    lambda text: "",
]


def run(model, inputs):
    runtime = pytest.importorskip("onnxruntime")
    return runtime.InferenceSession(model.SerializeToString()).run(None, inputs)[0]


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """A column of every kind, its labels, and queries with wild, blank and respelled cells."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("pictures")
    for shade in range(3):
        Image.new("RGB", (8, 8), (100 * shade, 50, 0)).save(folder / f"{shade}.png")
    y = np.arange(N) % 3
    days = pd.Timestamp("2024-01-13") + pd.to_timedelta(rng.integers(0, 300, N), "D")
    X = pd.DataFrame(
        {
            "size": np.where(np.arange(N) == 5, 1e7, rng.normal(y + 10)),
            "cost": np.where(rng.random(N) < 0.1, np.nan, rng.lognormal(y)),
            "town": rng.choice(TOWNS, N),
            "shop": [f"Shop {number}" for number in rng.integers(0, 50, N)],
            "paid": rng.choice(["Yes", "No"], N),
            "lat": rng.normal(52, 1, N),
            "lon": rng.normal(0, 1, N),
            "sold": days,
            "wait": pd.to_timedelta(rng.integers(1, 9000, N), "s"),
            "opens": [f"{hour:02}:30" for hour in rng.integers(6, 20, N)],
            "note": [f"the {['red', 'blue', 'green'][c]} one of {i % 7}" for i, c in enumerate(y)],
            "photo": [str(folder / f"{label}.png") for label in y],
            "code": list(rng.normal(size=(N, 3))),
        }
    )
    new = X[:40].copy()
    for name in ("town", "shop", "paid"):
        new[name] = [SPELLINGS[row % len(SPELLINGS)](text) for row, text in enumerate(new[name])]
    new["size"] = [1e9, -1e5, 0, np.nan, *rng.normal(11, 1, 36)]
    new["cost"] = [0, np.nan, *rng.lognormal(size=38)]
    new.loc[7, ["lat", "sold", "wait", "opens", "note", "photo"]] = None
    return X, y, new


LEARNERS = {
    "dense": lambda encoder: nw.LFDA(4, encoder=encoder),
    "sparse": lambda encoder: nw.SDML(encoder=encoder),
    "cosine": lambda encoder: nw.SDML(cosine=True, encoder=encoder),
    "shaped": lambda encoder: nw.Baseline(encoder=encoder),
}


@pytest.fixture(scope="module", params=[*LEARNERS, "non-linear", "numbers"])
def case(request, table):
    X, y, new = table
    if request.param == "numbers":
        return nw.LFDA().fit(X[["size", "cost"]], y).metric_, X, new
    kinds = {"note": "text", "shop": "category"}
    if request.param == "non-linear":
        X = X[["size", "cost", "town"]]
        return nw.NeighborClassifier().fit(X, y).metric_, X, new
    kinds |= {"size": "shaped"} if request.param == "shaped" else {}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NEARWISE_CACHE", "off")
        metric = LEARNERS[request.param](nw.TableEncoder(kinds)).fit(X, y).metric_
    # A new kind of column must join this table.
    covered = {step.kind for step in views.encoding(metric).steps} | {"shaped", "dmy", "mdy"}
    assert covered == set(KINDS)
    return metric, X, new


def assert_same_neighbors(metric, X, queries, rows, distances):
    exact = metric.pairwise(queries, X)
    assert_allclose(distances, np.sort(exact)[:, : rows.shape[1]], rtol=1e-3, atol=5e-3)
    assert_allclose(np.take_along_axis(exact, rows, 1), distances, rtol=1e-3, atol=5e-3)


@pytest.mark.parametrize(("dtype", "error"), [("float32", 2e-3), ("float64", 1e-5)])
def test_onnx(case, dtype, error):
    pytest.importorskip("onnx")
    metric, _, new = case
    encoding, features, inputs = views.encoding(metric), metric.encode(new), {}
    for step, span in zip(encoding.steps, encoding.spans, strict=True):
        if step.kind in ("category", "many-valued", "boolean"):
            inputs[step.name] = new[step.name].to_numpy(object)
        elif step.kind in ("number", "shaped", "place"):
            inputs |= {name: new[name].to_numpy(dtype) for name in step.sources}
        else:
            inputs[step.name] = features[:, span].astype(dtype)
    Z = metric.transform(new)
    found = run(to_onnx(metric, dtype=dtype, encode=True), inputs)
    assert_allclose(found, Z, rtol=error, atol=error * np.median(np.abs(Z).max(axis=1)))


def test_faiss(case, tmp_path):
    faiss = pytest.importorskip("faiss")
    metric, X, new = case
    to_faiss(metric, X, path=tmp_path / "a.faiss", transformed=True)
    squared, rows = faiss.read_index(str(tmp_path / "a.faiss")).search(metric.transform(new), 5)
    assert_same_neighbors(metric, X, new, rows, np.sqrt(squared))
    is_numeric = views.encoding(metric).is_numeric
    if is_numeric or not metric.linear:
        with pytest.raises(ValueError, match="transformed=True"):
            to_faiss(metric, X, path=tmp_path / "b.faiss")
    if metric.linear:
        queries = new[["size", "cost"]].to_numpy() if is_numeric else metric.encode(new)
        squared, rows = to_faiss(metric, X).search(queries, 5)
        assert_same_neighbors(metric, X, new, rows, np.sqrt(squared))


@pytest.fixture
def export(postgres):
    """`to_pgvector`, into a table that is gone after the test."""
    import psycopg

    with psycopg.connect(**postgres, dbname="postgres") as connection:
        connection.execute("SELECT 1")  # This opens the transaction that is rolled back.
        yield lambda metric, X: to_pgvector(metric, X, connection, f"t{uuid.uuid4().hex}")
        connection.rollback()


def test_pgvector(case, export):
    metric, X, new = case
    assert_same_neighbors(metric, X, new, *export(metric, X).search(new, 5))


@pytest.mark.parametrize(
    "towns", [TOWNS, ["Aa", "aa", "", "none", "n.a", "St", "St..", "3.1", "3.10"]]
)
def test_onnx_reads_every_spelling_of_every_category_as_the_metric_does(towns):
    pytest.importorskip("onnx")
    towns = [*towns, *(f"Town {number}" for number in range(300))]
    encoder = nw.TableEncoder({"town": "category"})
    metric = nw.Baseline(encoder=encoder).fit({"town": towns * 2}).metric_
    texts = np.array([*towns, *(spell(town) for town in towns for spell in SPELLINGS)], object)
    found = run(to_onnx(metric, dtype="float64", encode=True), {"town": texts})
    wrong = np.abs(found - metric.transform({"town": texts})).max(axis=1) > 1e-9
    assert texts[wrong].tolist() == []


@pytest.fixture(params=[None, [0.1, 0.2, 0.7]])
def with_zeros(request):
    """A cosine metric, and rows of which the second and third have no direction."""
    X = np.array([[1, 0, 0], [0, 0, 0], [0, 0, 0], [0.3, 0.9, 0.3], [-1, 0.1, 0]])
    return nw.Metric(np.eye(3), center=request.param, cosine=True), X + (request.param or 0)


def test_faiss_keeps_a_row_of_zeros_orthogonal(with_zeros):
    faiss = pytest.importorskip("faiss")
    metric, X = with_zeros
    index = to_faiss(metric, X[:2])
    index.add(X[2:])
    squared, rows = index.search(X, 5)
    assert_same_neighbors(metric, X, X, rows, np.sqrt(squared))
    with pytest.raises(ValueError, match="no direction"):
        to_faiss(metric, X, index=faiss.IndexFlatL2(3))


@pytest.mark.parametrize("k", [2, 3, 5])
def test_pgvector_keeps_a_row_of_zeros_orthogonal(with_zeros, export, k):
    metric, X = with_zeros
    assert_same_neighbors(metric, X, X, *export(metric, X).search(X, k))


@pytest.mark.parametrize("learner", [nw.Covariance(), nw.Baseline("euclidean")])
def test_unix_times_are_refused_in_float32_and_served_when_transformed(learner):
    pytest.importorskip("faiss")
    pytest.importorskip("onnx")
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"at": 1.7e9 + rng.uniform(0, 3600, 200), "v": rng.normal(size=200)})
    metric = learner.fit(X).metric_
    for export in (lambda: to_faiss(metric), lambda: to_faiss(metric, X), lambda: to_onnx(metric)):
        with pytest.raises(ValueError, match="other neighbours"):
            export()
    if metric.center is not None:
        squared, rows = to_faiss(metric, X, transformed=True).search(metric.transform(X), 3)
        assert_same_neighbors(metric, X, X, rows, np.sqrt(squared))


def test_pgvector_refuses_coordinates_that_float32_blurs(export):
    X = np.random.default_rng(0).normal(size=(50, 2)) + 1e9
    with pytest.raises(ValueError, match="other neighbours"):
        export(nw.Metric(np.eye(2)), X)


def test_faiss_centres_rows_that_its_products_would_blur():
    pytest.importorskip("faiss")
    X, metric = np.random.default_rng(0).normal(5000, 1, (200, 3)), nw.Metric(np.eye(3))
    squared, rows = to_faiss(metric, X).search(X, 3)
    assert_same_neighbors(metric, X, X, rows, np.sqrt(squared))
