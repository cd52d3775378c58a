def test_inspect_finds_an_odd_row_with_or_without_labels(run, plants):
    plants.loc[20, "width"] = 40
    plants.to_csv("odd.csv", index=False)
    plants.drop(columns="species").to_csv("bare.csv", index=False)
    labelled = run("inspect odd.csv -l species --id tag --json").json()
    bare = run("inspect bare.csv --id tag --json").json()
    assert labelled["odd_rows"][0]["row"] == bare["odd_rows"][0]["row"] == "027"
    assert ("suspects" in labelled, "suspects" in bare) == (True, False)
    assert "027" in run("inspect bare.csv --id tag").out
    assert "--label" in run("inspect bare.csv -o wrong.csv", status=1).err
