"""Every entry reads rows through one door, so all kinds of input and all entries must agree."""

import io
import pickle

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import nearwise as nw
from nearwise.exceptions import Argument, Message
from nearwise.tables._rows import as_table
from nearwise.tables._schema import Schema

pd = pytest.importorskip("pandas")

rng = np.random.default_rng(0)
X, y = rng.normal(size=(60, 3)).round(2), np.arange(60) % 2
SHOP = pl.DataFrame(
    {
        "price": [f"${value:,.2f}" for value in rng.uniform(10, 5000, 60)],
        "sold": [f"{day % 28 + 1:02}/{day % 12 + 1:02}/2024" for day in range(60)],
        "colour": rng.choice(["red", "green", "NA"], 60),
        "boxed": rng.choice(["yes", "no"], 60),
    }
)
FRAMES = {"polars": lambda f: f, "pandas": pl.DataFrame.to_pandas, "arrow": pl.DataFrame.to_arrow}
FRAMES |= {"lazy": pl.DataFrame.lazy, "dict": lambda f: f.to_dict(as_series=False)}


@pytest.mark.filterwarnings("ignore:X has feature names")
@pytest.mark.parametrize("kind", FRAMES)
def test_a_learner_and_its_metric_read_spelled_numbers_alike(kind):
    learner = nw.LFDA().fit(X, y)
    typed = pl.DataFrame({"a": [f"${value:.2f}" for value in X[:, 0]], "b": X[:, 1], "c": X[:, 2]})
    expected = (X - learner.metric_.center) @ learner.components_.T
    for reader in (learner, learner.metric_):
        assert_allclose(reader.transform(FRAMES[kind](typed)), expected, atol=1e-12)


@pytest.mark.parametrize("kind", FRAMES)
def test_a_metric_recognises_its_training_rows_in_any_frame_and_after_saving(kind):
    nw.LFDA().fit(SHOP[:40], y[:40]).metric_.save(stream := io.BytesIO())
    metric = nw.load(io.BytesIO(stream.getvalue()))
    reordered = FRAMES[kind](SHOP.reverse().select(reversed(SHOP.columns)))
    assert_array_equal(metric.learned_rows(reordered), np.arange(60) >= 20)
    assert metric.learned_from(SHOP[39:]) and not metric.learned_from(SHOP[40:])
    assert SHOP["price"][0].encode() not in stream.getvalue()


@pytest.mark.parametrize("form", [np.asarray, np.float32, sparse.csr_array, pd.DataFrame])
def test_rows_of_numbers_are_recognised_in_any_form(form):
    rows = np.where(X > -0.5, X, -0.0)
    labels = np.where(np.arange(60) < 30, y, -1)
    metric = nw.SDML().fit(rows, labels, unlabeled=-1).metric_
    twins = (rows[:, None] == rows[:30]).all(axis=2).any(axis=1)
    assert_array_equal(metric.learned_rows(form(rows)), twins)
    assert (metric.provenance.supervision, metric.provenance.n_samples) == ("classes", 30)


def test_a_sample_of_many_rows_is_hashed():
    many = rng.normal(size=(40_000, 2))
    metric = nw.Baseline().fit(many).metric_
    assert metric.learned_rows(many).sum() == len(metric.provenance.hashes) == 10_000
    assert metric.learned_from(many[-100:]) and not metric.learned_from(many[-100:] + 1)


def test_a_saved_schema_reads_new_cells_by_the_spelling_of_the_old():
    schema, _ = Schema.infer(as_table(SHOP))
    schema = Schema.from_json(schema.to_json())
    new = as_table({"Price": ["$1,200", "ask"], "sold": ["01/02/2024", ""], "colour": ["NA", " "]})
    (price, notes), (sold, _), (colour, _) = (schema.read(new, n) for n in SHOP.columns[:3])
    assert price.to_list() == [1200, None] and "'ask'" in str(notes[0])
    assert sold.dt.month().to_list() == [2, None] and colour.to_list() == ["NA", None]


def test_a_message_keeps_its_arguments_through_errors_and_pickling():
    with pytest.raises(ValueError, match=r"ignore= names the column .\{x}") as caught:
        nw.TableEncoder(ignore=["{x}"]).fit(SHOP)
    message = Message.of(pickle.loads(pickle.dumps(caught.value)))
    flags = message.worded(lambda named: f"--{named.name}" if type(named) is Argument else "")
    assert flags.startswith("--ignore names the column '{x}'")


@pytest.mark.filterwarnings("ignore")
def test_a_row_alone_gets_the_features_that_it_gets_among_others():
    amounts = [1e9, None, *rng.normal(size=58).tolist()]
    table = SHOP.with_columns(amount=pl.Series(amounts), count=np.arange(60) % 7)
    metric = nw.Baseline().fit(table).metric_
    together = metric.encode(table)
    for row in range(20):
        alone = table[row].to_dict(as_series=False)
        assert_array_equal(metric.encode(alone)[0], together[row])
