import base64
import json
import struct
import zlib

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps
from scipy import stats
from sklearn.datasets import load_sample_images

import nearwise as nw
from nearwise.evaluation import retrieval_scores
from nearwise.exceptions import DataWarning
from nearwise.tables.kinds import picture as kind
from nearwise.tables.kinds.media.dinov2 import Dinov2
from nearwise.tables.kinds.media.models import Pretrained

pytestmark = pytest.mark.filterwarnings("error")


def scene():
    """Red on the left, blue at the top right, and white below that."""
    pixels = np.full((40, 60, 3), 255, np.uint8)
    pixels[:, :30], pixels[:20, 30:] = (255, 0, 0), (0, 0, 255)
    return Image.fromarray(pixels)


def features(paths, **settings):
    encoder = nw.TableEncoder({"photo": "picture"}, scale=False, **settings)
    return encoder.fit_transform({"photo": list(map(str, paths))})


@pytest.fixture
def described(monkeypatch):
    """Has an item for each picture whose features were computed."""
    seen, describe = [], kind.describe_picture
    monkeypatch.setattr(kind, "describe_picture", lambda p: seen.append(p) or describe(p))
    return seen


def turned(path):
    exif = Image.Exif()
    exif[0x0112] = 6  # A viewer is to turn the picture clockwise.
    scene().rotate(90, expand=True).save(path, exif=exif, quality=100, subsampling=0)


def see_through(path):
    pixels = np.array(scene().convert("RGBA"))
    pixels[20:, 30:] = (0, 255, 0, 0)
    Image.fromarray(pixels).save(path)


def palette_with_a_hole(path):
    picture = Image.fromarray((np.asarray(scene()) // 255 @ [1, 1, 2] - 1).astype("u1"))
    picture.putpalette([255, 0, 0, 0, 0, 255, 0, 0, 0, 0, 255, 0])
    picture.save(path, transparency=3)


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("turned.JPG", turned),
        ("cmyk.jpeg", lambda path: scene().convert("CMYK").save(path, quality=100)),
        ("clear.PNG", see_through),
        ("palette.gif", palette_with_a_hole),
        ("palette.png", palette_with_a_hole),
        ("misnamed.jpg", lambda path: scene().save(path, "WEBP", lossless=True)),
        ("cafe\u0301 .tif", lambda path: scene().save(path)),
    ],
)
def test_a_picture_is_read_as_a_person_sees_it(tmp_path, name, save):
    save(tmp_path / name)
    scene().save(tmp_path / "plain.bmp")
    assert_allclose(np.asarray(nw.io.read_picture(tmp_path / name), int), scene(), atol=4)
    assert nw.io.read_picture(tmp_path / name, 30).size == (30, 20)
    odd, plain = features([tmp_path / name, tmp_path / "plain.bmp"])
    assert_allclose(odd[:85], plain[:85], atol=0.1)


@pytest.mark.parametrize(("dtype", "white"), [("u1", 255), ("u2", 65535)])
def test_greys_keep_their_shades(tmp_path, dtype, white):
    Image.fromarray(np.array([[0, white // 5, white]], dtype)).save(tmp_path / "grey.png")
    assert np.asarray(nw.io.read_picture(tmp_path / "grey.png"))[0, :, 1].tolist() == [0, 51, 255]
    assert np.isfinite(features([tmp_path / "grey.png"])).all()


def test_colour_moments_are_scipys(tmp_path):
    picture = Image.fromarray(
        (255 * np.random.default_rng(0).random((96, 96, 3)) ** 3).astype("u1")
    )
    picture.save(tmp_path / "noise.png")
    hsv = np.asarray(picture.convert("HSV")).reshape(-1, 3) / 255
    expected = [*hsv.mean(axis=0), *hsv.std(axis=0), *np.cbrt(stats.moment(hsv, 3))]
    assert_allclose(features([tmp_path / "noise.png"])[0, :9], expected, atol=1e-4)


def test_learning_from_a_folder_finds_the_stripes(photos):
    data = nw.io.read_dataset(photos)
    y, train = data.table.texts("label"), np.arange(len(data)) % 2 == 0
    metric = nw.LFDA(encoder=data.encoder).fit(data.X[train], y[train]).metric_
    metric.save(photos.parent / "m")
    new = data.X[~train]
    before = retrieval_scores(metric.encode(new), y[~train])["map_at_r"]
    after = retrieval_scores(nw.load(photos.parent / "m").transform(new), y[~train])["map_at_r"]
    assert after > before + 0.1


def test_paths_start_at_the_tables_folder_and_names_without_files_are_ids(photos):
    names = [f"photos/flat/{i}.png" for i in range(4)]
    lines = [f"{name},gone/{i}.png,{i / 2}" for i, name in enumerate(names)]
    (path := photos.parent / "list.csv").write_text(
        "\n".join(["photo,old,size", *lines, ",x.png,3"])
    )
    data = nw.io.read_dataset(path)
    assert data.ids.tolist()[:2] == ["gone/0.png", "gone/1.png"]
    assert data.table["photo"].to_list() == [*(str(photos.parent / n) for n in names), None]
    Z = nw.TableEncoder(ignore=["old", "size"], scale=False).fit_transform(nw.io.read_table(path))
    assert_array_equal(Z[:4], features(photos.parent / name for name in names))
    assert_allclose(Z[4], Z[:4].mean(axis=0), atol=1e-6)


def test_bad_pictures_are_all_named_and_the_others_work_is_kept(photos, described):
    good = sorted(photos.glob("flat/*"))
    (photos / "cut.png").write_bytes(good[0].read_bytes()[:200])
    (photos / "empty.jpg").touch()
    header = b"IHDR" + struct.pack(">IIBBBBB", 30_000, 30_000, 8, 2, 0, 0, 0)
    data = good[0].read_bytes()
    huge = data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]
    (photos / "huge.png").write_bytes(huge)
    bad = [photos / name for name in ("cut.png", "empty.jpg", "gone.jpg", "huge.png")]
    causes = (
        r"cut.png is damaged.*empty.jpg is damaged.*gone.jpg is not there.*huge.png has too many"
    )
    with pytest.raises(ValueError, match=causes):
        features(bad + good)
    features(good)
    assert len(described) == len(good)


def test_the_cache_goes_by_content(photos, described):
    first, second = photos / "flat/0.png", photos / "flat/1.png"
    before = features([first, second])
    moved = first.rename(photos / "moved.png")
    scene().save(second)
    after = features([moved, second])
    assert len(described) == 3
    assert_array_equal(after[0], before[0])
    assert np.abs(after[1] - before[1]).max() > 0.1


def test_a_damaged_cache_costs_only_time(photos, embedding_cache):
    paths = sorted(photos.glob("flat/*"))
    expected = features(paths)
    (embedding_cache / "embeddings.sqlite").write_text("not a database " * 20)
    with pytest.warns(DataWarning, match="cannot be used"):
        assert_array_equal(features(paths), expected)


def test_threads_change_no_bit(photos, monkeypatch):
    from threadpoolctl import threadpool_limits

    monkeypatch.setenv("NEARWISE_CACHE", "off")
    results = []
    for threads in (1, 3):
        with threadpool_limits(threads):
            results.append(features(sorted(photos.glob("*/*"))))
    assert_array_equal(*results)


def test_a_model_gets_the_centre_normalised_as_its_settings_say(tmp_path):
    onnx = pytest.importorskip("onnx")
    pytest.importorskip("onnxruntime")
    graph = """<ir_version: 8, opset_import: ["" : 17]>
        model (float[n, 3, 8, 8] pixel_values) => (float[n, 3, 8, 8] maps)
        { maps = Identity(pixel_values) }"""
    onnx.save(onnx.parser.parse_model(graph), tmp_path / "model.onnx")
    settings = {"size": {"shortest_edge": 16}, "do_center_crop": True, "crop_size": 8}
    settings |= {"image_mean": [0.1, 0.2, 0.3], "image_std": [1, 0.5, 0.25]}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(settings))
    picture = Image.new("RGB", (96, 64), "black")
    picture.paste((255, 102, 0), (24, 8, 72, 56))
    picture.save(tmp_path / "framed.png")
    expected = np.array([0.9, 0.4, -1.2])
    Z = features([tmp_path / "framed.png"], image_model=tmp_path)
    assert_allclose(Z[0], expected / np.linalg.norm(expected), atol=1e-6)


def test_dinov2_gives_what_its_reference_implementation_gives(dinov2):
    down, across = np.mgrid[:224, :224]
    waves = np.stack([np.sin(across / 9), np.cos(down / 5), np.sin((across + down) / 23)])
    found = Dinov2(Pretrained.find(dinov2, "image_model").files())(waves.astype(np.float32))
    # These are the first values from transformers 5.17 with PyTorch, as are those of the photos.
    assert_allclose(found[0, :6], [-2.8065, 1.3909, 0.0343, 0.8554, 0.1638, 1.0654], atol=2e-3)
    Z = features(load_sample_images().filenames, image_model=dinov2)
    expected = [[-0.105, -0.024, -0.043, -0.075], [0.092, 0.013, -0.002, -0.049]]
    assert_allclose(Z[:, :4], expected, atol=0.005)


@pytest.mark.parametrize("name", ["grey.png", "grey.pgm", "grey.tif"])
def test_sixteen_bits_give_the_same_grey_in_each_format(name, tmp_path):
    Image.new("I;16", (4, 4), 100 * 257).save(tmp_path / name)
    assert nw.io.read_picture(tmp_path / name).getpixel((0, 0)) == (100, 100, 100)


def test_unreadable_exif_notes_do_not_spoil_a_picture(tmp_path):
    scene().save(tmp_path / "a.png", exif=b"Exif\0\0nonsense")
    assert_array_equal(nw.io.read_picture(tmp_path / "a.png"), scene())


@pytest.mark.parametrize("suffix", ["png", "tif", "webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_is_turned_as_pillow_would(orientation, suffix, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = orientation
    scene().save(path := tmp_path / f"a.{suffix}", exif=exif, lossless=True)
    with Image.open(path) as file:
        assert_array_equal(nw.io.read_picture(path), ImageOps.exif_transpose(file))


def test_a_tag_of_the_wrong_type_leaves_a_picture_upright(tmp_path):
    # Orientation 6, and an XResolution that is the text "72" in place of a fraction.
    tags = struct.pack("<HHII", 0x0112, 3, 1, 6) + struct.pack("<HHI4s", 0x011A, 2, 3, b"72")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + tags + bytes(4)
    scene().rotate(90, expand=True).save(tmp_path / "a.jpg", exif=exif, quality=100, subsampling=0)
    assert_allclose(np.asarray(nw.io.read_picture(tmp_path / "a.jpg"), int), scene(), atol=4)


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
def test_greys_that_fill_part_of_16_bits_are_as_bright_as_in_8(bits, suffix, tmp_path):
    greys = np.array([[0, 51, 130, 240]])
    Image.fromarray(np.rint(greys / 255 * (2**bits - 1)).astype("u2")).save(
        tmp_path / f"a.{suffix}"
    )
    assert_array_equal(np.asarray(nw.io.read_picture(tmp_path / f"a.{suffix}"))[..., 0], greys)


def test_a_dark_16_bit_picture_stays_dark(tmp_path):
    Image.new("I;16", (4, 4), 10 * 257).save(tmp_path / "a.png")
    assert nw.io.read_picture(tmp_path / "a.png").getpixel((0, 0)) == (10, 10, 10)


@pytest.mark.parametrize(("dtype", "black"), [("u1", 255), ("u2", 65535), ("f4", 1)])
def test_white_is_zero_where_a_tiff_says_so(dtype, black, tmp_path):
    Image.fromarray(np.array([[0, black / 5, black]]).astype(dtype)).save(
        path := tmp_path / "a.tif"
    )
    black_is_zero, white_is_zero = (struct.pack("<HHII", 262, 3, 1, value) for value in (1, 0))
    path.write_bytes(path.read_bytes().replace(black_is_zero, white_is_zero))
    assert np.asarray(nw.io.read_picture(path))[0, :, 0].tolist() == [255, 204, 0]


def test_a_data_uri_is_the_picture_and_leaves_nothing_in_the_cache(photos, described):
    paths = sorted(photos.glob("flat/*"))[:2]
    uris = [f"data:image/png;base64,{base64.b64encode(p.read_bytes()).decode()}" for p in paths]
    encoder = nw.TableEncoder(scale=False).fit({"photo": list(map(str, paths))})
    expected = encoder.transform({"photo": list(map(str, paths))})
    for total in (4, 6):
        assert_array_equal(encoder.transform({"photo": uris}), expected)
        assert len(described) == total
    with pytest.raises(ValueError, match=r"^The picture in a data URI is damaged.{,120}$"):
        encoder.transform({"photo": [uris[0][:300]]})
