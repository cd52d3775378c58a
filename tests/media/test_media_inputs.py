"""The shapes in which people hold texts and pictures, and which columns count as text."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import nearwise as nw

TEXTS = [
    *("I lost my card", "my card was stolen", "the card has gone missing", "lost card again"),
    *("what is the euro rate", "rate for dollars", "today's exchange rate", "is the rate fixed"),
]
TOPICS = ["card"] * 4 + ["rate"] * 4
CONTAINERS = {
    "list": list,
    "tuple": tuple,
    "array": np.array,
    "pandas": pd.Series,
    "named": lambda cells: pd.Series(cells, name="query", index=10 + np.arange(len(cells))),
    "by id": lambda cells: pd.Series(cells, pd.Index(map(str, range(len(cells))), name="id")),
    "polars": pl.Series,
    "arrow": lambda cells: pa.chunked_array([cells]),
}


@pytest.mark.parametrize("container", CONTAINERS.values(), ids=CONTAINERS)
def test_a_bare_column_of_texts_is_a_table(container):
    frame = pd.DataFrame({"note": TEXTS})
    from_frame, bare = nw.LFDA().fit(frame, TOPICS), nw.LFDA().fit(container(TEXTS), TOPICS)
    expected = from_frame.transform(frame)
    assert_array_equal(bare.transform(TEXTS), expected)
    assert_array_equal(from_frame.transform(container(TEXTS)), expected)
    model = nw.NeighborClassifier().fit(container(TEXTS), TOPICS)
    assert model.predict(container(["stolen card", "euro rate"])).tolist() == ["card", "rate"]


def test_a_list_of_paths_is_a_table(photos):
    paths = sorted(photos.glob("*/*"))
    encoder = nw.TableEncoder().fit(paths)
    assert encoder.kinds_ == {"picture": "picture"}
    from_frame = nw.TableEncoder().fit_transform(pd.DataFrame({"photo": paths}))
    assert_array_equal(encoder.transform(list(map(str, paths))), from_frame)
    with pytest.raises(ValueError, match=r"gone/0\.png is not there"):
        nw.TableEncoder().fit([f"gone/{i}.png" for i in range(5)])


@pytest.mark.filterwarnings("ignore:Column 'text' has")
@pytest.mark.parametrize("query", ["", "12345"])
def test_a_lone_query_may_be_blank_or_a_number(query):
    metric = nw.Baseline("cosine").fit(TEXTS).metric_
    assert_array_equal(metric.encode([query]), metric.encode({"text": [query]}))


def test_a_frames_row_and_spelled_numbers_are_still_one_row():
    frame = pd.DataFrame({"soil": ["clay", "sand"] * 3, "crop": ["rye", "rye", "oat"] * 2})
    metric = nw.Baseline("euclidean").fit(frame).metric_
    assert metric.explain(frame.iloc[0], frame.iloc[1]).tolist() == [1, 0]
    metric = nw.Baseline("euclidean").fit(np.eye(2)).metric_
    with pytest.raises(ValueError, match="must be 2-D"):
        metric.transform(["1.5", "2"])


def varied(pattern, count=60):
    return [pattern.format(f"x{chr(97 + i % 26)}{chr(97 + i // 26)}") for i in range(count)]


@pytest.mark.filterwarnings("ignore:Left out")
@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("passenger", varied("Braund{}, Mr. Owen Harris"), None),
        ("owner", varied("Maria{} de la Cruz"), None),
        ("full_name", varied("mary ann {}"), None),
        ("where", varied("12 North Main{} Street, Springfield, IL 62704"), None),
        ("contact", varied("ann.{}@example.org"), None),
        ("link", varied("https://example.org/a/long/way/to/{}"), None),
        ("token", varied("9f8e-{}-77ab-c0de"), None),
        ("said", varied("It broke after {}"), "text"),
        ("product", varied("Acme {} Steel Kettle With Lid, Black And Silver"), "text"),
        ("Title", varied("Blue {}"), "text"),
        ("said", varied("It broke after {}") * 3, "text"),
        ("said", varied("It broke after {}", 6) * 30, "category"),
        ("text", ["small", "large"] * 30, "category"),
    ],
)
def test_sentences_are_text_beside_other_columns_and_names_are_not(name, cells, kind):
    table = {"size": np.linspace(0, 1, len(cells)), name: cells}
    assert nw.TableEncoder().fit(table).kinds_.get(name) == kind


def test_names_are_text_where_there_is_nothing_else():
    assert nw.TableEncoder().fit({"who": varied("Ann {}")}).kinds_ == {"who": "text"}


def test_a_title_still_names_its_row_and_a_later_file_must_have_it(tmp_path):
    sizes = np.linspace(0, 1, 8)
    pd.DataFrame({"title": TEXTS, "size": sizes, "label": TOPICS}).to_csv(
        tmp_path / "old.csv", index=False
    )
    data = nw.io.read_dataset(tmp_path / "old.csv")
    assert data.ids.tolist() == TEXTS
    metric = data.fit(nw.Baseline())
    assert metric.encoder.kinds_["title"] == "text"
    (tmp_path / "new.csv").write_text("size\n0.25\n0.5\n")
    with pytest.raises(ValueError, match="needs the column 'title'"):
        metric.transform(nw.io.read_dataset(tmp_path / "new.csv", metric=metric).X)


def test_a_picture_file_stands_for_a_tables_column_whose_paths_name_rows_as_typed(photos):
    names = [f"photos/flat/{i}.png" for i in range(4)]
    table = pd.DataFrame({"photo": names, "caption": TEXTS[:4]})
    table.to_csv(path := photos.parent / "list.csv", index=False)
    data = nw.io.read_dataset(path)
    assert data.ids.tolist() == names
    metric = data.fit(nw.Baseline("euclidean"))
    with pytest.raises(ValueError, match="needs the column 'caption'"):
        metric.encode(nw.io.read_dataset(photos / "flat/2.png", metric=metric).X)
    metric = nw.Baseline("euclidean").fit({"photo": data.X["photo"]}).metric_
    one = metric.encode(nw.io.read_dataset(photos / "flat/2.png", metric=metric).X)
    assert_array_equal(one[0], metric.encode(data.X)[2])


def test_a_text_file_is_a_document_for_a_folders_metric_and_lines_for_a_tables(tmp_path):
    for number, (text, topic) in enumerate(zip(TEXTS, TOPICS, strict=True)):
        (tmp_path / "docs" / topic).mkdir(parents=True, exist_ok=True)
        (tmp_path / "docs" / topic / f"{number}.txt").write_text(text)
    table = pd.DataFrame({"body": TEXTS, "label": TOPICS})
    table.to_csv(tmp_path / "table.txt", sep="\t", index=False)
    lines = ["Hello, I lost my card", 'the "euro" rate; thanks']
    (new := tmp_path / "new.txt").write_text("\r\n".join(lines), "utf-16", newline="")

    def rows(path, metric):
        data = nw.io.read_dataset(path, metric=metric)
        nw.io.map_dataset(lambda part: {"id": part.ids}, path, tmp_path / "ids.csv", metric=metric)
        assert pd.read_csv(tmp_path / "ids.csv").id.tolist() == data.ids.tolist()
        return data.ids.tolist(), metric.transform(data.X).tolist()

    metric = nw.io.read_dataset(tmp_path / "docs").fit(nw.Baseline("cosine"))
    assert rows(new, metric) == (["new.txt"], metric.transform(["\n".join(lines)]).tolist())
    metric = nw.io.read_dataset(tmp_path / "table.txt").fit(nw.Baseline("cosine"))
    assert rows(new, metric) == ([1, 2], metric.transform(lines).tolist())
    assert rows(tmp_path / "table.txt", metric)[1] == metric.transform(TEXTS).tolist()
    assert rows(tmp_path / "docs", metric)[0][0] == "card/0.txt"
