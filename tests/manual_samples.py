"""Small generated files for the names that the manual's commands use as the reader's own."""

import shutil
from pathlib import Path

import numpy as np
import polars as pl

TOPICS = {
    "cards": ["card", "arrived", "delivery", "plastic"],
    "fees": ["fee", "charge", "cost", "extra"],
    "login": ["password", "locked", "code", "app"],
}
FILLERS = ["my", "the", "please", "today", "why", "has", "not", "help"]
# Saved files, as the command that makes each.
RECIPES = {
    "houses.metric": "fit houses.csv --label price -m mlkr",
    "better.metric": "fit houses.csv --label price -m mlkr --ignore door",
    "houses.index": "index houses.metric houses.csv",
    "photos.metric": "fit photos/ -m lfda",
    "questions.metric": "fit tickets.jsonl --label topic -m cosine",
    "questions.index": "index questions.metric tickets.jsonl",
    "houses.predictor": "predict houses.csv --label price",
    "shop-catalogue-taught.linker": "link shop.csv catalogue.csv --id sku -o links.csv",
    "customers.entities": "dedupe customers.csv -o clean.csv",
}


def texts(count, seed):
    rng, topics = np.random.default_rng(seed), list(TOPICS) * (count // len(TOPICS))
    words = [[*rng.choice(TOPICS[topic], 3), *rng.choice(FILLERS, 5)] for topic in topics]
    return pl.DataFrame({"text": [" ".join(each) for each in words], "topic": topics})


def people():
    rng = np.random.default_rng(0)

    def words():
        return ["".join(rng.choice(list("aeiklmnorst"), 7)).title() for _ in range(60)]

    names = [f"{first} {last}" for first, last in zip(words(), words(), strict=True)]
    return pl.DataFrame({"name": names, "street": [f"{word} Road" for word in words()]})


def with_ids(frame, name, prefix):
    return frame.select(pl.format(prefix + "{}", pl.int_range(pl.len())).alias(name), pl.all())


def judgements(queries):
    return pl.DataFrame(
        [(f"q{q}", f"d{d}", 1) for q in queries for d in range(q % 3, 30, 3)],
        ["query-id", "corpus-id", "score"],
        orient="row",
    )


def tables():
    houses, persons = pl.read_csv("examples/houses.csv"), people()
    shouted = persons.select(pl.all().str.to_uppercase())
    tickets, splits = texts(90, 0), pl.Series(["train"] * 60 + ["test"] * 30)
    return {
        "houses.csv": houses.head(120),  # Fewer than in examples/, since many pages learn from it.
        "held-out.csv": houses.tail(40),
        "sold.csv": houses.head(5).with_columns(pl.col("price") + 1000),
        "events/0.parquet": houses.select("area", "built", kind="district"),
        "tickets.jsonl": tickets,
        "banking77.csv": tickets.select("text", label="topic", split=splits),
        "corpus.jsonl": with_ids(texts(30, 1).select("text"), "_id", "d"),
        "queries.jsonl": with_ids(texts(60, 2).select("text"), "_id", "q"),
        "train.tsv": judgements(range(45)),
        "test.tsv": judgements(range(45, 60)),
        "shop.csv": with_ids(persons, "sku", "s"),
        "march.csv": with_ids(persons.head(20), "sku", "m"),
        "catalogue.csv": with_ids(shouted, "sku", "c"),
        "known.csv": pl.DataFrame(
            [(f"s{i}", f"c{i + i % 2}", 1 - i % 2) for i in range(30)],
            ["left", "right", "same"],
            orient="row",
        ),
        "customers.csv": with_ids(pl.concat([persons, shouted.head(15)]), "customer_id", "c"),
        "today.csv": with_ids(shouted.tail(5), "customer_id", "t"),
    }


def write_samples(examples):
    """Fill the working folder, which has photos/ already."""
    from PIL import Image

    shutil.copytree(examples, "examples")
    for path in Path("examples").glob("*.csv"):
        shutil.copy(path, path.name)
    for name, frame in tables().items():
        path = Path(name)
        path.parent.mkdir(exist_ok=True)
        if path.suffix == ".jsonl":
            frame.write_ndjson(path)
        elif path.suffix == ".parquet":
            frame.write_parquet(path)
        else:
            frame.write_csv(path, separator="\t" if path.suffix == ".tsv" else ",")
    Path("questions.txt").write_text("where is my card\nwhy this fee\n", encoding="utf-8")
    Image.open(next(Path("photos").rglob("*.png"))).save("new.jpg")
