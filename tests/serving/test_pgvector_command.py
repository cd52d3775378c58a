import numpy as np
import pytest

import nearwise as nw
from nearwise._cli.main import main


def test_the_command_fills_a_table_with_ids_as_typed(postgres, tmp_path, monkeypatch, capsys):
    import psycopg

    monkeypatch.chdir(tmp_path)
    metric = nw.Metric([[2.0, 0], [1, 1]], feature_names=["a", "b"])
    metric.save("m.metric")
    (tmp_path / "rows.csv").write_text("tag,b,a\n007,0,0\n008,1,0\n009,0,5\n")
    address = psycopg.conninfo.make_conninfo(**postgres, dbname="postgres")
    export = ["export", "m.metric", "rows.csv", "--id", "tag", "--table", "from the command"]
    for more, status in (([], 0), ([], 1), (["--replace", "--exact"], 0)):
        with pytest.raises(SystemExit) as stop:
            main([*export, "--database", address, *more])
        assert stop.value.code == status
    assert "exists already" in capsys.readouterr().err
    with psycopg.connect(address) as connection:
        found = nw.export.PgvectorTable(metric, connection, "from the command").search([[0, 2]], 2)
    assert found.ids.tolist() == [["008", "007"]]
    np.testing.assert_allclose(found.distances, [[1, 2]])
