"""Whole sittings in Chromium: several tabs, a restart, small windows, the gauge and the ending."""

import json
import re
import shlex
import subprocess

import numpy as np
import pandas as pd
import pytest

import nearwise as nw
from nearwise._cli.main import main

# Each box that cuts its content off, and each word that is split between two lines.
CLIPPED_OR_BROKEN = """() => {
  const found = [];
  for (const box of document.querySelectorAll("html, body *")) {
    const hides = box.matches("html") || getComputedStyle(box).overflow !== "visible";
    const isTaller = !box.matches("html, aside") && box.scrollHeight > box.clientHeight + 1;
    if (hides && (box.scrollWidth > box.clientWidth + 1 || isTaller)) found.push(box.outerHTML);
  }
  const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    for (const word of texts.currentNode.data.matchAll(/[A-Za-z]+/g)) {
      const range = new Range();
      range.setStart(texts.currentNode, word.index);
      range.setEnd(texts.currentNode, word.index + word[0].length);
      const lines = [...range.getClientRects()].filter((line) => line.width > 0);
      if (new Set(lines.map((line) => line.top)).size > 1) found.push(word[0]);
    }
  }
  return found.map((text) => text.slice(0, 80));
}"""


def answers(path):
    frame = pd.read_csv(path, dtype=str).fillna("skip")
    return list(zip(frame["right"], frame["alike"], strict=True))


def names(page):
    return page.locator(".candidate h3 bdi").all_text_contents()


def run(line):
    """Run the first command that a text holds, in this process."""
    with pytest.raises(SystemExit, match="0"):
        main(shlex.split(re.search(r"nearwise'? ((?:search|explore|link|dedupe) .*)", line)[1]))


def test_two_tabs_and_a_restart(start, houses, page, expect, tmp_path):
    server, path = start("houses.csv --id ref"), tmp_path / "houses-answers.csv"
    other = page.context.new_page()
    for tab in (page, other):
        tab.goto(server.address)
    shown, pressed = names(page), "[aria-pressed=true]"
    page.get_by_role("button", name="Alike").nth(0).click()
    expect(other.locator(pressed)).to_have_text(["Alike"])
    expect(other.get_by_role("button", name="Undo")).to_be_disabled()
    other.get_by_role("button", name="Different").nth(1).click()
    expect(page.locator(pressed)).to_have_text(["Alike", "Different"])
    page.reload()
    page.keyboard.press("u")
    expect(page.locator(pressed)).to_have_text(["Different"])
    assert answers(path) == [(shown[1], "0")]

    # The first tab overrules the second, whose Undo must then leave that answer alone.
    page.get_by_role("button", name="Alike").nth(1).click()
    expect(page.locator(pressed)).to_have_text(["Alike"])
    other.keyboard.press("u")
    expect(other.get_by_role("button", name="Undo")).to_be_disabled()
    assert answers(path) == [(shown[1], "1")]
    other.close()

    server.kill()
    server.wait()
    page.goto(start("houses.csv --id ref").address)
    assert names(page) == shown
    expect(page.locator(f".candidate:nth-child(2) {pressed}")).to_have_text("Alike")
    page.keyboard.press("u")
    expect(page.locator(pressed)).to_have_count(0)
    assert names(page) == shown

    page.get_by_role("link", name="Neighbours").click()
    rows = page.locator(".subject h2, h3 a").all_inner_texts()
    page.locator("h3 a").first.click()
    expect(page.locator(".after .subject h2")).to_have_text(rows[1])
    page.go_back()
    expect(page.locator(".subject h2, h3 a")).to_have_text(rows)


def test_only_pictures_that_were_seen_are_marked(start, photos, page, expect, tmp_path):
    onnx = pytest.importorskip("onnx")
    pytest.importorskip("onnxruntime")
    (model := tmp_path / "pixels").mkdir()
    graph = """<ir_version: 8, opset_import: ["" : 17]>
        model (float[n, 3, h, w] pixel_values) => (float[n, d] pooler_output)
        { pooler_output = Flatten(pixel_values) }"""
    onnx.save(onnx.parser.parse_model(graph), model / "model.onnx")
    settings = {"image_processor_type": "SiglipImageProcessor", "size": {"height": 2, "width": 2}}
    (model / "preprocessor_config.json").write_text(json.dumps(settings))
    server, path = start("photos --image-model pixels"), tmp_path / "photos-answers.csv"
    page.goto(server.address)
    for key, place in (("ArrowDown", 4), ("ArrowRight", 5), ("ArrowUp", 2)):
        page.keyboard.press(key)
        expect(page.locator(".current h3 kbd")).to_have_text(str(place))

    # All nine fit a laptop's window.
    floor = page.locator("#actions").bounding_box()["y"]
    last = page.locator(".candidate").last.bounding_box()
    assert last["y"] + last["height"] <= floor
    page.keyboard.press("r")
    expect(page.locator(".count b")).to_have_text("9")

    page.set_viewport_size({"width": 1280, "height": 400})
    page.get_by_role("button", name="Next").dblclick(delay=100)
    expect(page.locator("#screen")).to_have_attribute("data-number", "2")
    shown = names(page)
    page.keyboard.press("r")
    expect(page.locator(".count b")).to_have_text("12")
    # That brings the next three into view, and Enter skips those but not the last three.
    expect(page.locator(".current")).to_be_in_viewport()
    page.keyboard.press("Enter")
    expect(page.locator("#screen")).to_have_attribute("data-number", "3")
    assert answers(path)[9:] == list(zip(shown, ["0"] * 3 + ["skip"] * 3, strict=False))

    server.terminate()
    run(server.communicate()[1])
    assert server.returncode == 0
    metric = nw.load(tmp_path / "photos-taught.metric")
    assert (metric.n_features, metric.info["n_pairs"]) == (12, 12)


def test_long_cells_stay_whole_and_a_given_metric_is_refined(start, houses, page, tmp_path, capsys):
    frame = houses.assign(
        ref=[f"listing of the northern district office {i} of 120" for i in range(120)],
        town=houses["town"].map({"Ayr": "SACRAMENTO", "Köln": "WWWASHINGTONSHIRE", "Rye": "ELK"}),
        remark=[f"house {i} " + "is near the river and has a roof " * 20 for i in range(120)],
    )
    frame.to_csv(tmp_path / "long.csv", index=False)
    encoder = nw.TableEncoder({"remark": "text"}, ignore=["ref", "price"])
    nw.Baseline(encoder=encoder).fit(frame).metric_.save(tmp_path / "given.metric")
    server = start("long.csv --id ref --start given.metric --candidates 6")
    for address in (server.address + "neighbours", server.address):
        for width in (320, 1000, 1280):
            page.set_viewport_size({"width": width, "height": 800})
            page.goto(address)
            assert page.evaluate(CLIPPED_OR_BROKEN) == [], (address, width)
    assert page.locator(".subject dt").all_text_contents() == ["area", "garden", "town"]
    with page.expect_response(re.compile("screens")):
        page.get_by_role("button", name="Alike").first.click()
    page.goto(server.address + "finish")
    run(page.locator("code").first.text_content())
    assert frame["ref"][0] in capsys.readouterr().out
    given, taught = (nw.load(tmp_path / name) for name in ("given.metric", "long-taught.metric"))
    assert taught.feature_names == given.feature_names and taught != given


def test_the_gauge_rises_on_texts_and_the_commands_run_as_copied(start, page, expect, tmp_path):
    onnx = pytest.importorskip("onnx")
    pytest.importorskip("onnxruntime")
    pytest.importorskip("tokenizers")
    # Each text has one word for its topic, and three that say nothing but weigh as much.
    rng, words = np.random.default_rng(0), [f"word{i}" for i in range(24)]
    topics = np.arange(150) % 4
    texts = [" ".join([words[each], *rng.choice(words[4:], 3, replace=False)]) for each in topics]
    (model := tmp_path / "words").mkdir()
    graph = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["" : 17]>
        model (int64[n, t] input_ids) => (float[n, t, 24] last_hidden_state)
        { last_hidden_state = Gather(table, input_ids) }""")
    graph.graph.initializer.append(onnx.numpy_helper.from_array(np.eye(24, dtype="f4"), "table"))
    onnx.save(graph, model / "model.onnx")
    vocabulary = {word: place for place, word in enumerate(words)}
    lookup = {"type": "WordLevel", "vocab": vocabulary, "unk_token": "word23"}
    tokenizer = {"version": "1.0", "pre_tokenizer": {"type": "WhitespaceSplit"}, "model": lookup}
    (model / "tokenizer.json").write_text(json.dumps(tokenizer))
    name = "-Zoë's  $HOME & (notes).csv"
    (tmp_path / name).write_text("\n".join(["an export", "of notes", "text", *texts]))

    server = start(f"{shlex.quote('./' + name)} --text-model words --skip 2")
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.goto(server.address)
    for number in range(1, 9):
        if number < 5:
            expect(page.locator("#gauge")).to_contain_text(f"needs {39 - 9 * number} more")
        topic, *others = (text.split()[0] for text in page.locator(".text").all_inner_texts())
        for other in others:
            page.keyboard.press("a" if other == topic else "d")
        page.keyboard.press("Enter")
        expect(page.locator("#screen")).to_have_attribute("data-number", str(number + 1))
    expect(page.locator("#gauge .advice")).to_contain_text("More answers")

    page.locator("nav").get_by_text("Finish").click()
    now, at_first = (int(text[:-1]) for text in page.locator("#gauge b").all_inner_texts())
    metric = nw.load(tmp_path / name.replace(".csv", "-taught.metric"))
    nearest = np.argsort(metric.pairwise({"text": texts}))[:, 1:11]
    assert now == pytest.approx(100 * (topics[nearest] == topics[:, None]).mean(), abs=15)
    assert now > at_first and metric.n_features == 24

    copied = []
    for button in page.get_by_role("button").all():
        button.click()
        expect(button).to_have_text("Copied")
        copied.append(page.evaluate("navigator.clipboard.readText()"))
    server.terminate()
    assert set(copied) <= set(server.communicate()[1].splitlines())
    search, explore = copied
    done = subprocess.run(search, shell=True, cwd=model, capture_output=True, text=True)
    assert done.returncode == 0 and len(done.stdout.splitlines()) == 6, done.stderr
    run(explore)
    assert (tmp_path / name.replace(".csv", "-map.html")).exists()


def test_a_lesson_in_duplicates_ends_with_its_own_commands(start, page, expect, tmp_path):
    rng = np.random.default_rng(0)
    people = [["".join(rng.choice(list("aeiklmnost"), 7)) for _ in "abc"] for _ in range(50)]
    people += [[first, last + "s", town] for first, last, town in people[:20]]
    frame = pd.DataFrame(people, columns=["first", "last", "town"])
    frame.assign(code=[f"p{i}" for i in range(70)]).to_csv(tmp_path / "my list.csv", index=False)
    page.goto(start("'my list.csv' --link --id code").address)
    count = 0
    while count < 30:
        number = int(page.get_attribute("#screen", "data-number"))
        row = int(page.inner_text(".subject h2")[1:])
        for name in names(page):
            page.keyboard.press("a" if int(name[1:]) % 50 == row % 50 else "d")
            count += 1
        page.keyboard.press("Enter")
        expect(page.locator("#screen")).to_have_attribute("data-number", str(number + 1))
    page.locator("nav").get_by_text("Finish").click()
    assert int(page.locator("#gauge b").first.inner_text()[:-1]) > 85
    for line in page.locator("code").all_text_contents():
        run(line)
    assert len(pd.read_csv(tmp_path / "my list-duplicates-links.csv")) == 20
    assert len(pd.read_csv(tmp_path / "my list-duplicates-merged.csv")) == 50
