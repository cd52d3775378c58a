"""Adapt frozen sentence embeddings to BANKING77's 77 intents, and score the search they give.

    pip install huggingface_hub onnxruntime "tokenizers>=1"
    python examples/banking77.py banking77.csv

The file has the columns text, split ("train" or "test") and label. The first run downloads
all-MiniLM-L6-v2 (90 MB) and embeds the texts; later runs read the embeddings from --cache.
"""

import argparse
import csv
import hashlib
import os
from pathlib import Path

import numpy as np

import nearwise as nw
from nearwise.evaluation import retrieval_scores

MODEL = "Xenova/all-MiniLM-L6-v2"
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "nearwise"


def embed(texts: list[str], batch_size: int = 64) -> np.ndarray:
    """Return one unit vector a text: the mean of the model's token vectors."""
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Padding, Tokenizer, Truncation

    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json")).compile()
    model = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))

    vectors = np.empty((len(texts), 384), dtype=np.float32)
    by_length = np.argsort([len(text) for text in texts])  # like lengths need little padding
    for start in range(0, len(texts), batch_size):
        rows = by_length[start : start + batch_size]
        batch = tokenizer.encode_batch(
            [texts[row] for row in rows], padding=Padding(), truncation=Truncation(256)
        )
        ids = np.array([item.ids for item in batch], dtype=np.int64)
        mask = np.array([item.attention_mask for item in batch], dtype=np.int64)
        feed = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        vectors[rows] = (model.run(None, feed)[0] * mask[:, :, None]).sum(axis=1)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def load(path: Path, cache: Path = CACHE) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the embeddings, the labels, and which rows are the official training rows."""
    with open(path, newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    digest = hashlib.sha256(MODEL.encode() + path.read_bytes()).hexdigest()[:16]
    stored = cache / f"embeddings-{digest}.npy"
    if not stored.exists():
        cache.mkdir(parents=True, exist_ok=True)
        partial = stored.with_suffix(f".{os.getpid()}.npy")
        np.save(partial, embed([row["text"] for row in rows]))
        partial.replace(stored)
    labels = np.array([row["label"] for row in rows])
    return np.load(stored), labels, np.array([row["split"] == "train" for row in rows])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file", type=Path, help="banking77.csv")
    parser.add_argument("--cache", type=Path, default=CACHE, help="a folder for the embeddings")
    flags = parser.parse_args()
    X, y, train = load(flags.file, flags.cache)

    adapted = nw.EmbeddingAdapter(verbose=True).fit(X[train], y[train]).metric_
    metrics = {
        "raw cosine, 384 dimensions": nw.Metric(np.eye(X.shape[1]), cosine=True),
        "adapted, 384 dimensions": adapted,
        "adapted, 64 dimensions": adapted.truncate(64),
        "adapted, 32 dimensions": adapted.truncate(32),
    }
    print(f"{'Test texts searching the training texts':40}  precision@1  MAP@R")
    for name, metric in metrics.items():
        Z = metric.transform(X)
        scores = retrieval_scores(Z[~train], y[~train], Z[train], y[train])
        print(f"{name:40}  {scores['precision_at_1']:11.1%}  {scores['map_at_r']:5.1%}")

    # The ids are the training rows' numbers, here used to look up their intents.
    index = nw.NeighborIndex(adapted.truncate(32), X[train])
    ids, distances = index.search(X[~train][:1], n_neighbors=3)
    print(f"\nNearest to the first test text, which is about {y[~train][0]}:")
    for row, distance in zip(ids[0], distances[0], strict=True):
        print(f"  training row {row}, about {y[train][row]}, at {distance:.3f}")


if __name__ == "__main__":
    main()
