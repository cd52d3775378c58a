"""The page, driven in Chromium as a person would."""

import numpy as np
import pandas as pd
from PIL import Image

PHONE = {"width": 360, "height": 740}
MARKUP = '<img src=x onerror="document.title=1"> & {{ 7*7 }}'


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def verdicts(path):
    return pd.read_csv(path, dtype=str)["alike"].fillna("skip").tolist()


def fits_a_phone(page):
    page.set_viewport_size(PHONE)
    return page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


def test_a_table_by_keyboard_alone(start, houses, page, expect, tmp_path):
    houses.rename(columns={"town": MARKUP}).replace("Rye", MARKUP).assign(
        ref="<b>" + houses["ref"]
    ).to_csv(tmp_path / "houses.csv", index=False)
    server, answers = start("houses.csv --id ref"), tmp_path / "houses-answers.csv"
    page.goto(server.address)
    expect(page.locator("h1")).to_have_text("Which are like this row?")
    first = page.inner_text(".subject h2")
    assert first.startswith("<b>h") and page.locator("main img").count() == 0

    # Each card has both rows' cells, and marks a town only if it is another.
    for card in page.locator(".candidate").all():
        rows = houses.iloc[[int(name[4:]) for name in card.locator("thead th").all_inner_texts()]]
        area, _, _, town = card.locator("tbody tr").all()
        assert [int(text.strip("▲▼ ")) for text in area.locator("td").all_inner_texts()] == list(
            rows["area"]
        )
        assert town.locator("th").inner_text() == MARKUP
        assert town.locator("mark").count() == rows["town"].nunique() - 1

    # On a wide screen, each column reads in one line across the row and its candidates.
    lines = page.locator(".subject dl div:last-child, .candidate tbody tr:last-child").all()
    tops = [line.bounding_box()["y"] for line in lines]
    assert len(tops) == 7 and max(tops) - min(tops) < 2

    # Nothing waits between keys, and the second card is answered twice.
    press(page, "a", "d", "s", "a", "u", "2", "a", "r", "Enter")
    expect(page.locator("#screen")).to_have_attribute("data-number", "2")
    assert verdicts(answers) == ["1", "skip", "1", "0", "0", "0"]
    press(page, "u", "Control+z")
    expect(page.locator(".count")).to_have_text("2 2 alike, 0 different")
    expect(page.locator(".subject h2")).to_have_text(first)
    assert verdicts(answers) == ["1", "skip", "1"]
    press(page, "ArrowRight", "d")
    expect(page.locator(".candidate:nth-child(5) [aria-pressed=true]")).to_have_text("Different")
    assert fits_a_phone(page)

    page.get_by_role("link", name="Neighbours").press("Enter")
    page.get_by_role("searchbox").fill("<b>h007")
    press(page, "Enter")
    expect(page.locator(".after .subject h2")).to_have_text("<b>h007")
    before, after = (
        page.locator(f".{when} h3 a").all_inner_texts() for when in ("before", "after")
    )
    assert len(before) == len(after) == 6
    assert page.locator(".tag").count() == len(set(after) - set(before))
    assert fits_a_phone(page)
    page.get_by_role("searchbox").fill("<i>nowhere")
    press(page, "Enter")
    expect(page.locator(".empty h2")).to_have_text("No row matches “<i>nowhere”")

    page.goto(server.address)
    server.kill()
    server.wait()
    press(page, "a")
    expect(page.locator("#alert")).to_contain_text("That was not saved")
    assert page.locator("[aria-pressed=true]").count() == 0


def test_pictures_by_mouse(start, page, expect, tmp_path):
    (tmp_path / "photos").mkdir()
    rng = np.random.default_rng(0)
    for number in range(14):
        pixels = rng.integers(0, 60, (30, 40 + number, 3)) + rng.integers(0, 190, 3)
        Image.fromarray(pixels.astype(np.uint8)).save(tmp_path / f"photos/{number}.png")
    page.goto(start("photos").address)
    for card in page.locator(".card").all():
        name = card.locator("bdi").inner_text()
        expect(card.locator("img")).to_have_js_property("naturalWidth", 40 + int(name[:-4]))
    page.get_by_role("button", name="Alike").nth(4).click()
    page.get_by_role("button", name="The rest differ").click()
    expect(page.locator(".count")).to_have_text("9 1 alike, 8 different")
    page.get_by_role("button", name="Next").click()
    expect(page.locator("#screen")).to_have_attribute("data-number", "2")
    assert verdicts(tmp_path / "photos-answers.csv") == ["1"] + ["0"] * 8
    assert fits_a_phone(page)


def test_texts_to_the_last_question_without_scripts(start, browser, expect, tmp_path):
    texts = ["my card has not come yet", "the new card is lost in the post", f"a fee {MARKUP}"]
    pd.DataFrame({"note": texts}).to_csv(tmp_path / "notes.csv", index=False)
    page = browser.new_page(java_script_enabled=False)
    page.goto(start("notes.csv --kind note=text").address)
    assert sorted(page.locator(".text").all_inner_texts()) == sorted(texts)
    for count in ("2", "3"):
        page.get_by_role("button", name="The rest differ").click()
        expect(page.locator(".count b")).to_have_text(count)
        page.get_by_role("button", name="Next").click()
    expect(page.locator("h1")).to_have_text("Nothing is left to ask")
    page.close()


def test_a_links_marks_follow_the_linkers_comparison(start, page, tmp_path):
    rng = np.random.default_rng(0)

    def word():
        return "".join(rng.choice(list("aeiklmnost"), 7)).title()

    columns = ["name", "phone", "item", "balance"]
    shared = [
        [f"{word()} {word()}", f"555-201-{1000 + 7 * i}", word(), 5.5 + 91 * i] for i in range(30)
    ]
    left = ["Mei Chen Jr", "(555) 123-4567", "24 port switch", 209105.76]
    right = ["Mei Chen", "5551234567", "24-port switch", 209105.51]
    for name, row in {"a.csv": left, "b.csv": right}.items():
        pd.DataFrame([row, *shared], columns=columns).to_csv(tmp_path / name, index=False)
    page.goto(start("a.csv b.csv").address + "neighbours?row=0")
    assert page.locator(".after .subject dd").all_inner_texts() == list(map(str, left))
    card = page.locator(".after .cards > li").first
    assert card.locator("mark:visible").all_inner_texts() == ["Jr", "209105.51"]
    assert "Mei Chen without Jr" in card.inner_text()
    page.set_viewport_size(PHONE)
    assert card.locator("mark:visible").all_inner_texts() == ["Jr", "209105.76", "209105.51"]
