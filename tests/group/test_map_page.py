"""The page of groups, driven in Chromium as a person would."""

import numpy as np
import pandas as pd
import pytest

import nearwise as nw
from nearwise.report import _groups
from tests.teach.conftest import browser  # noqa: F401

MARKUP = '</script><img src=x onerror="document.title=1"> & {{ 7*7 }}'


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    rng, kind = np.random.default_rng(0), np.arange(90) % 3
    table = pd.DataFrame(rng.normal(size=(90, 2)) + 9 * np.eye(3)[kind, :2], columns=["a", "b"])
    table = table.round(2).assign(**{MARKUP: np.array([MARKUP, "Rye", "Ely"])[kind]}, ssn="secret")
    table.loc[50, "a"] = 30
    encoder, ids = nw.TableEncoder(ignore=["ssn"]), [f"<b>{i}" for i in range(90)]
    groups = nw.MetricClustering(3, encoder=encoder, n_resamples=0).fit(table)
    places = table[["a", "b"]].to_numpy()
    path = tmp_path_factory.mktemp("page") / "map.html"
    nw.report.write_groups(path, groups, table, ids=ids, coordinates=places, title=MARKUP)
    return path, table, groups


@pytest.fixture
def visit(browser):  # noqa: F811
    """Open a file. A script's error, a blocked script or any other request fails the test."""
    faults, pages = [], []

    def visit(path, **options):
        pages.append(page := browser.new_page(**options))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda said: said.type != "error" or faults.append(said.text))
        page.on("request", lambda r: r.url == path.as_uri() or faults.append(r.url))
        page.goto(path.as_uri())
        return page

    yield visit
    for page in pages:
        page.close()
    assert not faults


def pixel(page, row):
    box = page.locator("#map").bounding_box()
    x, y = page.evaluate(f"[screenX({row}), screenY({row})]")
    return box["x"] + x, box["y"] + y


def drawn(page):
    return page.evaluate(
        "new Promise(done => requestAnimationFrame(() => done(canvas.toDataURL())))"
    )


def test_with_a_mouse(written, visit):
    path, table, groups = written
    page = visit(path)
    assert "secret" not in path.read_text(encoding="utf-8")
    assert page.inner_text("h1") == MARKUP and page.title().startswith("</script>")
    assert page.locator(".group").count() == 3
    assert page.inner_text(".odd tbody").startswith("<b>50")

    page.mouse.move(*pixel(page, 50))
    assert "<b>50" in page.inner_text("#tip") and MARKUP in page.inner_text("#tip")
    page.mouse.click(*pixel(page, 50))
    nearest = np.argsort(groups.metric_.pairwise(table)[50])[1:6]
    assert page.locator(".neighbor .row").all_inner_texts() == [f"<b>{row}" for row in nearest]
    why = groups.metric_.why(table.iloc[[50]], table.iloc[nearest[:1]]).differences()[0]
    assert f"a {why.second} against 30 ({why.share:.0%})" in page.inner_text(".neighbor")

    before, (x, y) = pixel(page, 0), pixel(page, 1)
    page.mouse.move(x, y)
    page.mouse.wheel(0, -280)
    page.wait_for_function("view.scale > view.wholeScale")
    assert pixel(page, 1) == pytest.approx((x, y), abs=2)
    assert pixel(page, 0)[0] - x == pytest.approx(2 * (before[0] - x), rel=0.05)
    page.mouse.down()
    page.mouse.move(x + 40, y + 20)
    page.mouse.up()
    assert pixel(page, 1) == pytest.approx((x + 40, y + 20), abs=2)

    by_group = drawn(page)
    page.select_option("#colour", "b")
    assert drawn(page) != by_group and str(table["b"].max()) in page.inner_text("#legend")
    assert page.locator("img").count() == 0


def test_by_keyboard_alone(written, visit):
    page = visit(written[0])
    for key in ["Tab", "Tab", *"rye"]:
        page.keyboard.press(key)
    assert page.inner_text("#status") == "Rows found: 30."
    page.keyboard.press("Tab")
    before = pixel(page, 0)
    page.keyboard.press("ArrowRight")
    assert pixel(page, 0) == pytest.approx((before[0] - 30, before[1]))
    page.keyboard.press("Enter")
    assert "Rye" in page.inner_text("#details .cells")
    while not page.evaluate("document.activeElement.matches('.neighbor .row')"):
        page.keyboard.press("Tab")
    name = page.evaluate("document.activeElement.innerText")
    page.keyboard.press("Enter")
    assert page.inner_text("#details h3") == name
    page.keyboard.press("Escape")
    assert page.locator("#details .row").count() == 30


def test_thousands_of_points_are_drawn_where_a_few_would_be(written, visit):
    probe = """(draw) => {
        pen.clearRect(0, 0, view.width, view.height);
        window[draw](new Map([[nthColour(11), [50]]]), () => 3);
        return [0, 9].map(dx => [...pen.getImageData(screenX(50) + dx, screenY(50), 1, 1).data]);
    }"""
    page = visit(written[0])
    assert page.evaluate(probe, "drawPixels") == page.evaluate(probe, "drawCircles")
    assert [pixel[3] for pixel in page.evaluate(probe, "drawPixels")] == [255, 0]


def test_on_a_phone(written, visit):
    page = visit(written[0], viewport={"width": 320, "height": 640}, has_touch=True)
    page.locator("#map").scroll_into_view_if_needed()
    page.touchscreen.tap(*pixel(page, 50))
    assert page.inner_text("#details h3") == "<b>50"
    assert page.evaluate("document.documentElement.scrollWidth") <= 320


def test_a_sample_is_declared_and_holds_the_listed_rows(written, tmp_path, monkeypatch, visit):
    _, table, groups = written
    monkeypatch.setattr(_groups, "_MOST_ROWS", 40)
    nw.report.write_groups(tmp_path / "a.html", groups, table, coordinates=table[["a", "b"]].values)
    page = visit(tmp_path / "a.html")
    assert "a sample of 40 rows" in page.inner_text("main")
    page.click(".odd .row")
    assert page.inner_text("#details h3") == "50" and "30" in page.inner_text("#details .cells")
