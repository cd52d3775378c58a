"""The command and its server, over HTTP."""

import re
import shlex
import signal
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from urllib.parse import urlsplit

import numpy as np
import pandas as pd
import pytest

import nearwise as nw
from nearwise._cli.main import main


def request(server, path="", body=None, **headers):
    """The status and the text. A path that starts with a slash goes without the token."""
    address = urlsplit(server.address)
    connection = HTTPConnection(address.netloc)
    path = path if path.startswith("/") else address.path + path
    connection.request("GET" if body is None else "POST", path, body, headers)
    response = connection.getresponse()
    if response.status == 303:
        return request(server, response.headers["Location"])
    return response.status, response.read().decode()


def screen(page):
    """The address of the page's form, the id of its row, and its candidates' positions."""
    candidates = [int(each) for each in re.findall(r'name="alike" value="(\d+)"', page)]
    return re.search(r'action="(.*?)"', page)[1], re.search("<h2><bdi>(.*?)<", page)[1], candidates


def on_disk(path):
    frame = pd.read_csv(path).dropna(subset="alike")
    return {(left, right): bool(alike) for left, right, alike in frame.iloc[:, :3].to_numpy()}


def test_a_killed_server_loses_nothing_and_its_files_are_ordinary(start, houses, tmp_path):
    server, given = start("houses.csv --id ref"), {}
    page = request(server)[1]
    for _ in range(12):
        form, name, candidates = screen(page)
        for each in candidates:
            alike = abs(houses["area"][each] - houses["area"][int(name[1:])]) < 40
            request(server, form, f"{'alike' if alike else 'different'}={each}")
            given[name, houses["ref"][each]] = alike
        page = request(server, form, "next=")[1]
    server.kill()
    server.wait()
    assert on_disk(tmp_path / "houses-answers.csv") == given

    houses[::-1].to_csv(tmp_path / "houses.csv", index=False)
    server = start("houses.csv --id ref")
    page = request(server)[1]
    assert "<b>72</b>" in page and "At the start" in request(server, "finish")[1]
    assert re.search(r"Columns that count.*?<bdi>(\w+)", page, re.S)[1] == "area"
    request(server, screen(page)[0], "undo=")
    given.popitem()
    server.send_signal(signal.SIGTERM)
    said = server.communicate()[1]
    assert "Saved 71 answers" in said and "More answers" in said and server.returncode == 0
    assert on_disk(tmp_path / "houses-answers.csv") == given
    metric = nw.load(tmp_path / "houses-taught.metric")
    assert metric.info["n_pairs"] == 71
    assert nw.io.read_dataset(tmp_path / "houses.csv", metric=metric).id == "ref"
    files = [str(tmp_path / name) for name in ("houses.csv", "houses-answers.csv", "fit.metric")]
    with pytest.raises(SystemExit, match="0"):
        main(["fit", files[0], "--pairs", files[1], "-m", "itml", "-o", files[2]])


def test_answers_about_a_changed_row_are_set_aside(start, houses, tmp_path):
    rows = nw.io.read_dataset(tmp_path / "houses.csv", id="ref")
    answers = {each: nw.io.Answer(0, each, each < 3) for each in range(1, 5)}
    nw.io.AnswerFile(tmp_path / "houses-answers.csv", rows).update(0, answers)
    houses.loc[2, "area"] += 1
    houses.to_csv(tmp_path / "houses.csv", index=False)
    page = request(start("houses.csv --id ref"))[1]
    assert "<b>3</b>" in page and "1 earlier answer is set aside" in page
    assert [right for _, right in on_disk(tmp_path / "houses-answers.csv")] == [
        "h001",
        "h003",
        "h004",
    ]


def test_two_tabs_and_two_servers_do_not_corrupt_the_answers(start, houses, tmp_path, capsys):
    server = start("houses.csv --id ref")
    old = screen(request(server)[1])
    new = screen(request(server, old[0], "next=")[1])
    clicks = [(tab, each, each % 2 == 0) for tab in (old, new) for each in tab[2]]

    def click(tab, each, alike):
        return request(server, tab[0], f"{'alike' if alike else 'different'}={each}")[0]

    with ThreadPoolExecutor(6) as pool:
        assert set(pool.map(click, *zip(*clicks, strict=True))) == {200}
    given = {(tab[1], f"h{each:03d}"): alike for tab, each, alike in clicks}
    assert on_disk(tmp_path / "houses-answers.csv") == given
    # The tab that was left behind catches up, and skips no screen.
    assert screen(request(server, old[0], "next=")[1]) == new
    with pytest.raises(SystemExit, match="1"):
        main(["teach", str(tmp_path / "houses.csv"), "--no-browser"])
    assert "Another `nearwise teach`" in capsys.readouterr().err


def test_only_its_own_page_may_use_the_server(start, houses, tmp_path):
    server = start("houses.csv")
    address = urlsplit(server.address)
    form, _, candidates = screen(request(server)[1])
    mark = f"alike={candidates[0]}"
    assert address.hostname == "127.0.0.1"
    for path in ("/", "/screens/1", "/static/page.js", address.path[:-2] + "/", "/%C3%A9/"):
        status, text = request(server, path, mark)
        assert status == 403 and address.path.strip("/") not in text
    for host in ("example.org", "localhost.example.org", "localhost:1@example.org", ""):
        assert request(server, form, mark, Host=host)[0] == 403
    for origin in ("http://example.org", "null", "http://127.0.0.1:1"):
        assert request(server, form, mark, Origin=origin)[0] == 403
    for path in ("houses.csv", "static/../page.py", "static/%2e%2e/page.py", "pictures/0/0/0"):
        assert request(server, path)[0] == 404
    for path in ("screens/9", "neighbours?row=120", "neighbours?row=-1"):
        assert request(server, path)[0] == 404
    for body in ("", "alike=999", "alike=x", "wipe=1"):
        assert request(server, form, body)[0] == 400
    assert not (tmp_path / "houses-answers.csv").exists()
    assert request(server, form, mark, Origin=f"http://{address.netloc}")[0] == 200
    assert request(server, Host=f"localhost:{address.port}")[0] == 200


def test_it_listens_on_loopback_alone():
    server = pytest.importorskip("nearwise._web.server")
    with server.listen(0) as listener:
        assert listener.getsockname()[0] == "127.0.0.1"


def test_a_failed_write_is_told_and_counts_for_nothing(start, tmp_path):
    np.save(tmp_path / "rows.npy", np.random.default_rng(0).normal(size=(40, 30)))
    server = start("rows.npy")
    form, _, candidates = screen(request(server)[1])
    (tmp_path / "rows-answers.csv").mkdir()
    status, text = request(server, form, f"alike={candidates[0]}")
    assert status == 507 and "not saved" in text
    assert "<b>0</b>" in request(server)[1]

    (tmp_path / "rows-answers.csv").rmdir()
    (tmp_path / "rows-taught.metric").mkdir()
    assert "<b>1</b>" in request(server, form, f"alike={candidates[0]}")[1]
    server.terminate()
    assert "rows-taught.metric is stale" in server.communicate()[1] and server.returncode == 1


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("-", "Do not use a pipe"),
        ("absent.csv", "No such file"),
        ("houses.csv --answers houses.csv", "would replace"),
        ("houses.csv --answers a.xlsx", "end the name"),
        ("houses.csv -o no/such.metric", "create the folder"),
        ("houses.csv --match a=b", "for linking"),
        ("houses.csv --link --weight area=2", "not for linking"),
        ("houses.csv --start one.csv --kind area=number", "Leave them out"),
        ("houses.csv --port {taken}", "in use"),
        ("one.csv", "two rows"),
    ],
)
def test_the_command_refuses_at_once(line, message, houses, tmp_path, monkeypatch, capsys):
    pytest.importorskip("uvicorn")
    monkeypatch.chdir(tmp_path)
    houses[:1].to_csv("one.csv", index=False)
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(SystemExit, match="1"):
        main(["teach", "--no-browser", *line.format(taken=taken.getsockname()[1]).split()])
    assert message in capsys.readouterr().err


def test_without_the_extra_it_says_what_to_install(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "nearwise._web", None)
    with pytest.raises(SystemExit, match="1"):
        main(["teach", "houses.csv"])
    assert '".[teach]"' in capsys.readouterr().err


def test_doubtful_records_are_asked_about_and_feed_the_linker(start, tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    first, last = (["".join(rng.choice(list("aeiklmnost"), 6)) for _ in range(60)] for _ in "ab")
    names = [f"{b.upper()}, {a}" for a, b in zip(first, last, strict=True)]
    shop = pd.DataFrame({"ref": [f"s{i}" for i in range(60)], "name": names})
    shop.to_csv(tmp_path / "shop.csv", index=False)
    bank = pd.DataFrame({"ref": [f"b{i}" for i in range(60)], "first": first, "last": last})
    bank.to_csv(tmp_path / "bank.csv", index=False)
    server = start("shop.csv bank.csv --id ref --match name=first+last")
    page, given = request(server)[1], {}
    for _ in range(12):
        form, name, candidates = screen(page)
        text = re.sub("</?mark>", "", page)
        for each in candidates:
            assert f"{first[each]} {last[each]}" in text
            given[name, f"b{each}"] = same = name == f"s{each}"
            request(server, form, f"{'alike' if same else 'different'}={each}")
        page = request(server, form, "next=")[1]
    assert "Which are the same as this record?" in page
    assert "b7<" in request(server, "neighbours?find=s7")[1]
    server.terminate()
    said = server.communicate()[1]
    assert server.returncode == 0 and on_disk(tmp_path / "shop-bank-answers.csv") == given
    with pytest.raises(SystemExit, match="0"):
        main(shlex.split(re.search("nearwise (link .*)", said)[1]))
    assert len(pd.read_csv(tmp_path / "shop-bank-links.csv")) > 55
    assert not nw.Linker.load(tmp_path / "shop-bank-taught.linker").is_guess_

    monkeypatch.chdir(tmp_path)
    for flags in (
        "--linker shop-bank-taught.linker",
        "--pairs shop-bank-answers.csv --id ref --match name=first+last",
    ):
        with pytest.raises(SystemExit, match="0"):
            main(f"link shop.csv bank.csv -o links.csv {flags}".split())
        links = pd.read_csv("links.csv")
        assert len(links) > 55 and (links["left"].str[1:] == links["right"].str[1:]).all()
