import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import nearwise as nw
from nearwise._core.atomic import atomic_write
from nearwise.exceptions import MetricFileError

FIXTURES = Path(__file__).parent.parent / "fixtures" / "format-1"
METRICS = {
    "factor": nw.Metric([[1, 2, 3], [4, 5, 6]], center=[1, 0, 1], feature_names=["a", "é", "<"]),
    "sparse": nw.Metric.from_matrix(sparse.csr_array([[2, 1, 0], [1, 2, 0], [0, 0, 5]])),
}


@pytest.fixture(params=METRICS)
def saved(request, tmp_path):
    METRICS[request.param].save(tmp_path / "m.metric")
    return METRICS[request.param], tmp_path / "m.metric"


def rewrite(path, header=None, members=None, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path) as archive:
        content = {name: archive.read(name) for name in archive.namelist()}
    content["metric.json"] = json.dumps({**json.loads(content["metric.json"]), **(header or {})})
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, data in {**content, **(members or {})}.items():
            archive.writestr(name, data)


def npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def test_round_trip_is_exact_and_repeatable(saved):
    metric, path = saved
    before = path.read_bytes()
    assert nw.load(path) == metric
    nw.load(path).save(path)
    assert path.read_bytes() == before
    rewrite(path, compression=zipfile.ZIP_DEFLATED)
    assert nw.load(path) == metric


def test_files_of_format_1_give_the_same_coordinates():
    cases = json.loads((FIXTURES / "expected.json").read_text())
    assert set(cases) == {path.stem for path in FIXTURES.glob("*.metric")} != set()
    for name, case in cases.items():
        assert_allclose(nw.load(FIXTURES / f"{name}.metric").transform(case["X"]), case["Z"])


def test_a_corrupt_file_gives_an_error_or_the_right_metric(saved):
    metric, path = saved
    good, rng = path.read_bytes(), np.random.default_rng(0)
    variants = [good[:size] for size in range(0, len(good), 5)]
    for at in range(len(good)):
        variants.append(good[:at] + bytes([good[at] ^ 1 << rng.integers(8)]) + good[at + 1 :])
    for at, cut, added in rng.integers([len(good), 30, 30], size=(500, 3)):
        variants.append(good[:at] + rng.bytes(added) + good[at + cut :])
        variants.append(good[:at] + rng.bytes(cut) + good[at + cut :])
    refused = 0
    for variant in variants:
        path.write_bytes(variant)
        try:
            assert nw.load(path) == metric
        except MetricFileError as error:
            assert str(path) in str(error)
            refused += 1
    assert refused > 0.7 * len(variants)


@pytest.mark.parametrize(
    ("header", "members", "cause"),
    [
        ({"version": 4}, {}, "version 4, newer.*Upgrade"),
        ({"format": "other"}, {}, "not a nearwise metric"),
        ({"arrays": {"data": [10**12]}}, {}, "declares 8.0 TB"),
        ({"feature_names": ["a"]}, {}, "1 feature names for 3"),
        ({}, {"data.npy": npy(np.array([{}] * 5))}, "damaged"),
        ({}, {"data.npy": npy(np.ones(5, int))}, "not a float64"),
        ({}, {"data.npy": npy(np.full(5, np.nan))}, "NaN"),
        ({}, {"indices.npy": npy(np.full(5, 99))}, "damaged"),
    ],
)
def test_a_well_formed_archive_with_wrong_content_is_refused(tmp_path, header, members, cause):
    METRICS["sparse"].save(path := tmp_path / "m.metric")
    rewrite(path, header, members)
    with pytest.raises(MetricFileError, match=cause):
        nw.load(path)


def test_foreign_and_truncated_files_are_named(saved):
    _, path = saved
    np.savez(archive := io.BytesIO(), x=[1])
    cases = {b"a,b\n": "not a nearwise", archive.getvalue(): "not a nearwise", b"": "empty"}
    for content, cause in {**cases, path.read_bytes()[:300]: "truncated"}.items():
        path.write_bytes(content)
        with pytest.raises(MetricFileError, match=cause):
            nw.load(path)


def test_an_interrupted_write_changes_nothing(saved):
    metric, path = saved
    with pytest.raises(KeyboardInterrupt), atomic_write(path) as stream:
        stream.write(b"half")
        raise KeyboardInterrupt
    assert nw.load(path) == metric
    assert list(path.parent.iterdir()) == [path]
