"""Raw texts against a linear SVM on BANKING77, and Corel's pictures before and after learning."""

import tempfile
import zipfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import LinearSVC

import nearwise as nw
from benchmarks import protocol
from benchmarks.harness import Table, timed
from nearwise.evaluation import retrieval_scores

TEXT_MODEL, IMAGE_MODEL = "Xenova/all-MiniLM-L6-v2", "facebook/dinov2-small"


def texts(folder):
    table = pd.read_csv(folder / "banking77.csv")
    train, test = (table[table.split == part] for part in ("train", "test"))
    words = partial(TfidfVectorizer, ngram_range=(1, 2), sublinear_tf=True)
    grams = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
    svm = partial(LinearSVC, random_state=0)
    pretrained = nw.TableEncoder(text_model=TEXT_MODEL)
    pretrained.fit(table.text)  # This fills the cache, so that no run's time includes embedding.
    models = {
        "Linear SVM, tf-idf of words and pairs": make_pipeline(words(), svm()),
        "The same, with character n-grams": make_pipeline(make_union(words(), grams), svm()),
        "`NeighborClassifier`": nw.NeighborClassifier(),
        f"The same, with `{TEXT_MODEL}`": nw.NeighborClassifier(encoder=pretrained),
    }
    rows = []
    for name, model in models.items():
        seconds, _ = timed(partial(model.fit, train.text, train.label), repeats=1)
        accuracy = np.mean(model.predict(test.text) == test.label)
        rows.append([name, f"{100 * accuracy:.1f}", f"{seconds:.0f}"])
    return Table("media-texts", ["", "Accuracy, %", "Seconds to fit"], rows)


def scores(learner, paths, y):
    """The mean 3-NN error and MAP@R over the protocol's splits, in percent."""
    results = []
    for known, y_known, new, y_new in protocol.splits(paths, y):
        Z_known, Z_new = learner.fit(known, y_known).transform(known), learner.transform(new)
        error = protocol.knn_error(Z_known, y_known, Z_new, y_new)
        results.append([error, 100 * retrieval_scores(Z_new, y_new)["map_at_r"]])
    return [f"{value:.1f}" for value in np.mean(results, axis=0)]


def pictures(folder):
    rows = []
    with (
        tempfile.TemporaryDirectory() as unpacked,
        zipfile.ZipFile(folder / "corel.zip") as archive,
    ):
        archive.extractall(unpacked)
        # In the order of their numbers, the pictures are split as the prepared features are.
        files = sorted(Path(unpacked).rglob("*.jpg"), key=lambda file: int(file.stem))
        paths, y = np.array(list(map(str, files))), np.array([file.parent.name for file in files])
        for name, model in {"Default": None, f"`{IMAGE_MODEL}`": IMAGE_MODEL}.items():
            encoder = nw.TableEncoder(image_model=model)
            before = scores(nw.Baseline("euclidean", encoder=encoder), paths, y)
            after = scores(nw.AutoMetric(encoder=encoder), paths, y)
            rows.append([name, *(f"{a} → {b}" for a, b in zip(before, after, strict=True))])
    return Table("media-pictures", ["Features", "3-NN error, %", "MAP@R, %"], rows)


def run(options):
    if options.wants("texts"):
        yield texts(options.data)
    if options.wants("pictures"):
        yield pictures(options.data)
