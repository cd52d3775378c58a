"""A model's settings are obeyed or refused.

The expected values follow Sentence Transformers 6.3 and the image processors of Transformers 5.27.
"""

import hashlib
import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

import nearwise as nw
from nearwise.tables.kinds.media.models import Pretrained
from nearwise.tables.kinds.media.picture_model import PictureModel
from nearwise.tables.kinds.media.text_model import TextModel, text_model

onnx = pytest.importorskip("onnx")
pytest.importorskip("onnxruntime")
pytest.importorskip("tokenizers")
safetensors = pytest.importorskip("safetensors.numpy")

WORDS = ["?", "a", "b", "c", "d", "query"]
TABLE = np.random.default_rng(0).normal(size=(len(WORDS), 64)).astype(np.float32)
UNKNOWN, A, B, C, D, QUERY = TABLE
DENSE = np.random.default_rng(1).normal(size=(3, 64)).astype(np.float32) / 8
POOLING, GENERAL = "1_Pooling/config.json", "config_sentence_transformers.json"
PROMPT = {GENERAL: {"prompts": {"q": "query ", "other": "d "}, "default_prompt_name": "q"}}


def write(folder, files):
    for name, content in files.items():
        (path := folder / name).parent.mkdir(exist_ok=True)
        if name.endswith(".safetensors"):
            safetensors.save_file(content, path)
        else:
            path.write_text(json.dumps(content))
    return folder


def modules(*kinds):
    paths = ["", *(f"{place}_{kind}" for place, kind in enumerate(kinds, 1))]
    named = zip(("Transformer", *kinds), paths, strict=True)
    return {"modules.json": [{"type": f"st.models.{kind}", "path": path} for kind, path in named]}


WITH_DENSE = modules("Pooling", "Dense", "Normalize") | {
    "2_Dense/config.json": {"activation_function": "torch.nn.modules.activation.Tanh"},
    "2_Dense/model.safetensors": {"linear.weight": DENSE, "linear.bias": np.ones(3, "f4")},
}


def lookup_model(folder, files, **saving):
    """A text model whose token vectors are the rows of TABLE."""
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["" : 17]>
        model (int64[n, t] input_ids) => (float[n, t, 64] last_hidden_state)
        { last_hidden_state = Gather(table, input_ids) }""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(TABLE, "table"))
    onnx.save(model, folder / "model.onnx", **saving)
    vocabulary = {word: place for place, word in enumerate(WORDS)}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [],
        "pre_tokenizer": {"type": "WhitespaceSplit"},
        "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": "?"},
    }
    return write(folder, {"tokenizer.json": tokenizer, **files})


def encoder(folder):
    return nw.TableEncoder({"note": "text"}, scale=False, text_model=folder)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, A + B + UNKNOWN),
        ({POOLING: {"pooling_mode": "cls"}}, A),
        ({POOLING: {"pooling_mode": "lasttoken"}}, UNKNOWN),
        ({POOLING: {"pooling_mode": "weightedmean"}}, A + 2 * B + 3 * UNKNOWN),
        ({POOLING: {"pooling_mode_max_tokens": True}}, np.max([A, B, UNKNOWN], axis=0)),
        (
            {POOLING: {"pooling_mode": ["mean_sqrt_len_tokens", "cls"]}},
            np.append((A + B + UNKNOWN) / 3**0.5, A),
        ),
        ({"config.json": {"architectures": ["LlamaForCausalLM"]}}, UNKNOWN),
        (WITH_DENSE, np.tanh(DENSE @ (A + B + UNKNOWN) / 3 + 1)),
        (PROMPT, QUERY + A + B + UNKNOWN),
        (PROMPT | {POOLING: {"pooling_mode": "cls", "include_prompt": False}}, A),
        ({GENERAL: {"truncate_dim": 2}}, (A + B + UNKNOWN)[:2]),
        ({"tokenizer_config.json": {"model_max_length": 2}}, A + B),
        ({"tokenizer_config.json": {"model_max_length": 1, "truncation_side": "left"}}, UNKNOWN),
        ({"config.json": {"max_position_embeddings": 2}}, A + B),
        ({"sentence_bert_config.json": {"do_lower_case": True}}, A + B + C),
    ],
)
def test_a_text_model_follows_its_settings(files, expected, tmp_path):
    Z = encoder(lookup_model(tmp_path, files)).fit_transform({"note": ["a b C", "d d a b d"]})
    assert_allclose(Z[0], expected / np.linalg.norm(expected), atol=1e-6)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({POOLING: {"pooling_mode": "attention"}}, "the pooling 'attention'"),
        (modules("Pooling", "Router"), "the module Router"),
        (modules("CNN", "Pooling"), "Transformer, CNN, Pooling"),
        (modules("Pooling", "Dense"), "Dense module without model.safetensors"),
        (WITH_DENSE | {"2_Dense/config.json": {"activation_function": "torch.nn.Mish"}}, "Mish"),
        ({"sentence_bert_config.json": {"modality_config": {"message": {}}}}, "chat template"),
    ],
)
def test_other_text_settings_are_refused(files, cause, tmp_path):
    with pytest.raises(ValueError, match=f"{cause}.*nearwise cannot apply"):
        encoder(lookup_model(tmp_path, files)).fit({"note": ["a", "b"]})


@pytest.mark.parametrize(
    "file", ["model.onnx.data", "w" * 130, "2_Dense/model.safetensors", GENERAL], ids=range(4)
)
def test_the_checksum_covers_every_file_that_changes_a_vector(file, tmp_path):
    location = file if "/" not in file and file != GENERAL else "weights.bin"
    lookup_model(tmp_path, WITH_DENSE | PROMPT, save_as_external_data=True, location=location)
    fitted = encoder(tmp_path).fit({"note": ["a", "b"]})
    content = (tmp_path / file).read_bytes()
    (tmp_path / file).write_bytes(content[:-4] + b"    ")
    with pytest.raises(ValueError, match="holds another model"):
        fitted.transform({"note": ["a"]})


def first_record(folder, *files):
    """A model as a metric of format 2 records it."""
    digests = b"".join(hashlib.sha256((folder / file).read_bytes()).digest() for file in files)
    return Pretrained(str(folder), "", hashlib.sha256(digests).hexdigest())


def test_a_metric_of_format_2_keeps_the_vectors_that_it_learned_from(tmp_path):
    lookup_model(tmp_path, WITH_DENSE | PROMPT | {POOLING: {"pooling_mode": "cls"}})
    record = first_record(tmp_path, "model.onnx", "tokenizer.json", POOLING)
    expected = 255 * A + B
    found = TextModel(record.files())(["a " * 255 + "b c"])[0]
    assert_allclose(found, expected / np.linalg.norm(expected), atol=1e-5)
    assert text_model(Pretrained.find(str(tmp_path), "text_model")).width == 3


def pixel_model(folder, settings):
    """A picture model whose output is its input."""
    graph = """<ir_version: 8, opset_import: ["" : 17]>
        model (float[n, 3, h, w] pixel_values) => (float[n, d] pooler_output)
        { pooler_output = Flatten(pixel_values) }"""
    onnx.save(onnx.parser.parse_model(graph), folder / "model.onnx")
    return write(folder, {"preprocessor_config.json": settings})


PHOTO = Image.fromarray(np.random.default_rng(0).integers(0, 256, (601, 950, 3), dtype="u1"))


@pytest.mark.parametrize(
    ("processor", "settings", "resized", "box"),
    [
        ("ConvNextImageProcessor", {"size": {"shortest_edge": 384}}, (384, 384), None),
        ("ConvNextFeatureExtractor", {"size": 28, "crop_pct": 0.875}, (50, 32), (11, 2, 39, 30)),
        ("DeiTFeatureExtractor", {"size": 32, "crop_size": 28}, (32, 32), (2, 2, 30, 30)),
        ("BitImageProcessor", {"size": 32, "crop_size": 27}, (50, 32), (11, 2, 38, 29)),
        ("LevitImageProcessor", {"size": 28, "crop_size": 28}, (50, 32), (11, 2, 39, 30)),
        ("SiglipImageProcessor", {"size": {"height": 20, "width": 30}}, (30, 20), None),
    ],
)
def test_a_picture_model_gets_the_pixels_of_transformers(
    processor, settings, resized, box, tmp_path
):
    settings |= {"image_processor_type": processor, "image_mean": 0.25, "image_std": 1}
    PHOTO.save(path := tmp_path / "photo.jpg")
    pictures = nw.TableEncoder(
        {"photo": "picture"}, scale=False, image_model=pixel_model(tmp_path, settings)
    )
    model = PictureModel(Pretrained.find(str(tmp_path), "image_model").files())
    framed = Image.open(path).resize(resized, Image.Resampling.BICUBIC).crop(box)
    expected = (np.asarray(framed) / 255 - 0.25).transpose(2, 0, 1)
    assert_allclose(model.preprocess(Image.open(path)), expected, atol=1e-6)
    if box is not None:  # The whole way from the file, where the vector is small enough.
        found = pictures.fit_transform({"photo": [str(path)] * 2})[0]
        assert_allclose(found, expected.ravel() / np.linalg.norm(expected), atol=1e-6)


@pytest.mark.parametrize(
    "settings",
    [
        {"image_processor_type": "MobileViTImageProcessor"},
        {"size": {"shortest_edge": 8, "longest_edge": 9}},
        {"do_pad": True},
    ],
)
def test_other_picture_settings_are_refused(settings, tmp_path):
    with pytest.raises(ValueError, match="nearwise cannot apply"):
        PictureModel(Pretrained.find(str(pixel_model(tmp_path, settings)), "image_model").files())


def test_a_metric_of_format_2_keeps_its_crop(tmp_path):
    settings = {"image_processor_type": "DeiTImageProcessor", "size": 16, "crop_size": 8}
    pixel_model(tmp_path, settings | {"do_center_crop": True, "do_normalize": False})
    model = PictureModel(first_record(tmp_path, "model.onnx", "preprocessor_config.json").files())
    picture = PHOTO.crop((0, 0, 32, 16))
    expected = np.asarray(picture.crop((12, 4, 20, 12))).transpose(2, 0, 1) / 255
    assert_allclose(model.preprocess(picture), expected, atol=1e-6)
