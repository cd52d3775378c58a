import gzip
import json

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import nearwise as nw
from nearwise.exceptions import DataWarning
from nearwise.io import read_collection

DOCUMENTS = {"007": 'Cats "purr" when at ease', "d2": "Dogs bark, & growl", "d3": "Fish swim a lot"}
QUERIES = {"51": "why do cats purr", "52": "what sound do dogs make", "53": "never judged at all"}
JUDGED = [("51", "007", 2), ("51", "d3", 0), ("52", "d2", 1)]


def lines(template, rows):
    return "".join(template.format(*row) + "\n" for row in rows)


def json_lines(rows, **more):
    return "".join(json.dumps({"_id": name, "text": text, **more}) + "\n" for name, text in rows)


TITLED = "".join(
    json_lines([(name, text[5:])], title=text[:4], metadata={}) for name, text in DOCUMENTS.items()
)
FILES = {
    "documents": {
        "beir": TITLED,
        "trec": lines(
            "<DOC>\n<DOCNO> {} </DOCNO>\n<TEXT>\n<P>{}</P>\n</TEXT>\n</DOC>", DOCUMENTS.items()
        ).replace("&", "&amp;"),
        "tabs": lines("{}\t{}", DOCUMENTS.items()),
        "header": "doc_id\tcontents\n" + lines("{}\t{}", DOCUMENTS.items()),
    },
    "queries": {
        "beir": json_lines(QUERIES.items(), metadata={"facts": [["a", 1]]}),
        "trec": lines(
            "<top>\n<num> Number: 0{}\n<title> Topic: {}\n<desc> More\n</top>", QUERIES.items()
        ),
        "xml": '<?xml version="1.0"?>\n<topics>'
        + lines('<topic number="{}"><query>{}</query></topic>', QUERIES.items())
        + "</topics>",
        "tabs": lines("{}\t{}", QUERIES.items()),
        "csv": "query,qid\n" + lines("{1},{0}", QUERIES.items()),
    },
    "judgements": {
        "beir": "query-id\tcorpus-id\tscore\n" + lines("{}\t{}\t{}", JUDGED),
        "trec": lines("{} 0 {} {}", JUDGED),
        "trec, ragged and repeated": lines(" {}\tQ0  {} {}\r\n", JUDGED * 2),
        "spaces": lines("{} {} {}", JUDGED),
        "no header": lines("{},{},{}", JUDGED),
        "other order": "relevance;note;doc_id;qid\n" + lines("{2};x;{1};{0}", JUDGED),
        "other names": "asked,shown,stars\n" + lines("{},{},{}", JUDGED),
        "json": lines('{{"query-id": "{}", "corpus-id": "{}", "score": {}}}', JUDGED),
    },
}


@pytest.fixture
def read(tmp_path):
    def read(pack=bytes, suffix="", options=None, **contents):
        paths = [tmp_path / f"{role}{suffix}" for role in FILES]
        for path, role in zip(paths, FILES, strict=True):
            path.write_bytes(pack(contents.get(role, FILES[role]["beir"]).encode()))
        return read_collection(*paths, **options or {})

    return read


@pytest.mark.parametrize(("pack", "suffix"), [(bytes, ".txt"), (gzip.compress, ".gz")])
@pytest.mark.parametrize(("role", "layout"), [(role, n) for role in FILES for n in FILES[role]])
def test_every_layout_gives_the_same_collection(read, role, layout, pack, suffix):
    found = read(pack, suffix, **{role: FILES[role][layout]})
    column = found.documents.X.columns[0]
    assert dict(zip(found.documents.ids, found.documents.X[column], strict=True)) == DOCUMENTS
    assert list(found.queries.X[column]) == [QUERIES["51"], QUERIES["52"]]
    assert (found.judged.tolist(), found.grades.tolist()) == ([[0, 0], [0, 2], [1, 1]], [2, 0, 1])


@pytest.mark.parametrize(("role", "layout"), [(role, n) for role in FILES for n in FILES[role]])
def test_comment_lines_change_nothing(read, role, layout):
    first, rest = FILES[role][layout].rsplit("\n", 1)
    found = read(**{role: f"# Made in 2011, by hand\n#\n{first}\n# 52 0 d3 1\n{rest}"})
    assert list(found.documents.X[found.documents.X.columns[0]]) == list(DOCUMENTS.values())
    assert (found.judged.tolist(), found.grades.tolist()) == ([[0, 0], [0, 2], [1, 1]], [2, 0, 1])


@pytest.mark.parametrize("template", ["{} 0 {} {}", "{}\tQ0\t{}\t{}", "{} {} {}", "{}\t{}\t{}"])
def test_ids_may_have_commas(read, template):
    name = "<db:{},_Texas>".format
    found = read(
        documents=lines("{}\t{}", ((name(key), text) for key, text in DOCUMENTS.items())),
        queries=lines("{},a\t{}", QUERIES.items()),
        judgements=lines(template, ((f"{q},a", name(d), grade) for q, d, grade in JUDGED)),
    )
    assert found.judged.tolist() == [[0, 0], [0, 2], [1, 1]]


@pytest.mark.parametrize(("topic", "judged"), [("MB0{}", "{}"), ("{}", "0{}"), ("wt09-{}", "{}")])
def test_a_topic_may_be_judged_under_its_number(read, topic, judged):
    found = read(
        queries=lines(
            f"<top><num> Number: {topic} </num><query>{{}}</query></top>", QUERIES.items()
        ),
        judgements=lines(judged + " 0 {} {}", JUDGED),
    )
    assert found.judged.tolist() == [[0, 0], [0, 2], [1, 1]]


def test_topics_that_share_a_number_are_not_guessed_at(read):
    with pytest.raises(ValueError, match="the ids here are 'a51', 'b51'"):
        read(queries="a51\twhy do cats purr\nb51\twhy do dogs bark\n")


def test_a_query_does_not_find_itself_unless_that_is_judged_right(read):
    texts = {"a": "red apple pie", "b": "red apple tart", "c": "blue car", "d": "blue bus"}
    both = {"documents": json_lines(texts.items()), "queries": json_lines(texts.items())}
    for judgements in ("a 0 b 1\nc 0 d 1\n", "a 0 a 1\nc 0 c 1\n"):
        scores = read(judgements=judgements, **both).evaluate(nw.Baseline("cosine"))
        assert scores["before"]["ndcg_at_k"] == scores["after"]["ndcg_at_k"] == 1


def test_a_metric_is_scored_only_on_queries_that_it_has_not_seen(read):
    metric = read(judgements="51 0 007 1\n51 0 d3 0\n").fit(nw.EmbeddingAdapter())
    with pytest.warns(DataWarning, match="are not scored: 1"):
        scores = read(options={"metric": metric}).evaluate(metric)
    assert scores == read(options={"metric": metric}, judgements="52 0 d2 1\n").evaluate(metric)
    with pytest.raises(ValueError, match="learned from all these queries"):
        read(options={"metric": metric}, judgements="51 0 007 1\n").evaluate(metric)


def test_without_grades_every_listed_document_is_relevant(read):
    found = read(judgements="52,d3\n51,d2\n")
    assert (found.judged.tolist(), found.grades.tolist()) == ([[1, 2], [0, 1]], [1, 1])


def test_an_absent_document_is_missed_and_an_absent_query_is_passed_over(read):
    with pytest.warns(DataWarning) as told:
        found = read(judgements="51 0 007 1\n51 0 gone 1\n99 0 d2 1\n")
    assert ["'99'" in str(told[0].message), "'gone'" in str(told[1].message)] == [True, True]
    assert found.evaluate(nw.Baseline("cosine"))["after"]["recall_at_k"] == 0.5


def test_the_vocabulary_covers_documents_and_queries(read):
    metric = read().fit(nw.EmbeddingAdapter())
    assert metric.pairwise({"text": ["fish", "swim", "sound"]})[0, 1:].tolist()[0] < 0.5
    assert metric.pairwise({"text": ["fish", "sound"]})[0, 1] > 0.5


@pytest.mark.parametrize("first", [0, 1])
def test_rows_of_plain_matrices_are_named_by_their_numbers(tmp_path, first):
    np.save(documents := tmp_path / "d.npy", np.eye(4))
    np.save(queries := tmp_path / "q.npy", np.eye(4)[::-1])
    # Query 0 shows that the documents count from 0 too.
    (judgements := tmp_path / "j").write_text(
        lines("{} 0 {} 1", np.array([[0, 3], [2, 1]]) + first)
    )
    with pytest.warns(DataWarning, match=f"numbered from {first}"):
        found = read_collection(documents, queries, judgements)
    assert_array_equal(found.queries.X[found.judged[:, 0]], found.documents.X[found.judged[:, 1]])


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        ({"judgements": "51 0 007 1\n51 0 007 2\n"}, "rows 1 and 2 give '007' different grades"),
        ({"judgements": "51 0 007 1\n52 0 d2\n"}, "line 2 is not like the first"),
        ({"judgements": "51 0 007 0\n"}, "no document is relevant"),
        ({"judgements": "qid,docid,grade\n51,007,high\n"}, "row 2 has the grade 'high'"),
        ({"judgements": "qid,docid,grade\n51,,1\n52,d2,1\n"}, "row 2 lacks an id"),
        ({"judgements": "qid,docid,grade\n"}, "no judgement"),
        (
            {"judgements": "51 Q0 007 1 0.9 run\n51 Q0 d2 2 0.8 run\n"},
            "Each row needs a query's id",
        ),
        ({"judgements": "qid,docid,grade\n51,007,\n52,d2,\n"}, "no document is relevant"),
        ({"queries": "code,text\n51,my cat\n52,my dog\n"}, "no column of ids"),
        ({"judgements": "007 0 51 1\n"}, "Check the order"),
        ({"documents": TITLED * 2}, "rows 1 and 4 both have the id '007'"),
        ({"documents": FILES["documents"]["trec"][:-12]}, "line 13 is not closed"),
        ({"queries": "id,a,b\n51,1,2\n52,3,4\n"}, "Give the ones to compare the same name"),
    ],
)
def test_faults_are_named(read, contents, cause):
    with pytest.raises(ValueError, match=cause):
        read(**contents)


def test_a_folder_without_the_split_lists_those_that_it_has(beir, tmp_path):
    with pytest.raises(ValueError, match=r"'test\.tsv', 'train\.tsv'"):
        read_collection(tmp_path / "beir", split="dev")
