def test_demo_shows_a_query_with_its_neighbours_and_the_gain(run):
    shown = run("demo").out
    assert all(words in shown for words in ("before 3", "after 3", "no longer near", "held-out"))
    result = run("demo --json").json()
    assert result["error"]["after"] < result["error"]["before"] / 2
    example = result["example"]
    assert {house["district"] for house in example["after"]} == {example["query"]["district"]}
