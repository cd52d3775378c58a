"""Finding a pretrained model, on the hub or in a folder, and making sure that it is the same one.

A model here is an ONNX graph or plain weights, with JSON settings. Nothing else is fetched, so no
code from a model is run.
"""

import functools
import hashlib
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np

from nearwise._core.messages import Argument, Message
from nearwise._core.optional import require
from nearwise.tables.kinds.media.cache import file_checksum

_GRAPHS = ("onnx/model.onnx", "model.onnx")
WEIGHTS = "model.safetensors"
# The files that a record of each version covers. The order is part of its checksum.
_FIRST_FILES = (
    *_GRAPHS,
    *(f"{graph}_data" for graph in _GRAPHS),
    *("config.json", "tokenizer.json", "sentence_bert_config.json", "1_Pooling/config.json"),
    "preprocessor_config.json",
)
_FILES = {
    "1": _FIRST_FILES,
    "2": (
        *_FIRST_FILES,
        "modules.json",
        "config_sentence_transformers.json",
        "tokenizer_config.json",
    ),
}
# A graph names each file of external weights in a protobuf pair whose key is "location". The value
# follows its length, which takes one or two bytes. Searching for that needs no ONNX parser.
_EXTERNAL_DATA = re.compile(rb"\n\x08location\x12([\x80-\xff]?)([\x00-\x7f])")
_HUB_NAME = re.compile(r"(?P<name>\w[\w.-]*/\w[\w.-]*)(@(?P<revision>[\w./-]+))?")


class Pretrained(NamedTuple):
    """A model as a metric records it: a name or a folder, the hub's commit, and a checksum.

    `version` says how the model is run. Version 1 reads only a few of its settings. A metric that
    was learned that way keeps it, because any other vectors would not suit what it learned.
    """

    name: str
    revision: str
    sha256: str
    version: str = "1"

    @classmethod
    def find(cls, wanted: str, argument: str) -> "Pretrained":
        """The model in a folder, or the one that the hub has as ``owner/name[@revision]``."""
        if (folder := Path(wanted).expanduser()).is_dir():
            name, revision = str(folder.absolute()), ""
        elif match := _HUB_NAME.fullmatch(wanted):
            folder = _download(match["name"], match["revision"], "2")
            name, revision = match["name"], folder.name
        else:
            raise ValueError(
                Message(
                    "{argument} is neither a folder nor a name on the Hugging Face hub, which has "
                    "the form owner/model.",
                    argument=Argument(argument, repr(wanted)),
                )
            )
        return cls(name, revision, ModelFiles(name, folder, "2").checksum(), "2")

    def files(self) -> "ModelFiles":
        """The files of just this model. Any other would put rows in a different space."""
        moved = Path(os.environ.get("NEARWISE_MODELS", ""), re.split(r"[/\\]", self.name)[-1])
        if os.environ.get("NEARWISE_MODELS") and moved.is_dir():
            folder = moved
        elif self.revision:
            folder = _download(self.name, self.revision, self.version)
        elif not (folder := Path(self.name)).is_dir():
            raise ValueError(
                f"The metric needs the model in the folder {self.name}, which is not there. If it "
                "has moved, set NEARWISE_MODELS to the folder that now contains it."
            )
        files = ModelFiles(self.name, folder, self.version)
        if files.checksum() != self.sha256:
            raise ValueError(
                f"The metric was learned with the model {self}, but {folder} holds another model. "
                "Restore the original, or fit the metric again."
            )
        return files

    def cache_key(self) -> str:
        """What the vectors depend on. A folder is checked first, because it can change."""
        if not self.revision:
            self.files()
        return f"{self.version} {self.sha256}"

    def __str__(self) -> str:
        return f"{self.name} (revision {(self.revision or self.sha256)[:8]})"


@dataclass(frozen=True)
class ModelFiles:
    """A model's folder on this machine."""

    name: str
    folder: Path
    version: str

    def path(self, *choices: str) -> Path:
        """The first of these files that the model has."""
        for choice in choices:
            if (self.folder / choice).is_file():
                return self.folder / choice
        raise ValueError(
            f"The model {self.name} has no {choices[0]}. Name an ONNX build of a model for this "
            "kind of column, or export one to a folder. Xenova/all-MiniLM-L6-v2 suits text, and "
            "facebook/dinov2-small suits pictures."
        )

    @property
    def needs_weights(self) -> bool:
        """Whether this is a model that `Dinov2` runs from its weights, for want of a graph."""
        config = self.settings("config.json")
        is_known = config.get("model_type") == "dinov2" and not config.get("use_swiglu_ffn")
        return is_known and not any((self.folder / graph).is_file() for graph in _GRAPHS)

    def settings(self, file: str) -> dict[str, Any]:
        """The contents of a JSON file, which are empty if the model lacks it."""
        with reading(path := self.folder / file):
            return dict(json.loads(path.read_bytes())) if path.is_file() else {}

    def modules(self) -> list[tuple[str, str]]:
        """The class and the folder of each module of a Sentence Transformers model, in order."""
        with reading(path := self.folder / "modules.json"):
            listed = json.loads(path.read_bytes()) if path.is_file() else []
            return [(each["type"].rpartition(".")[2], each["path"] or ".") for each in listed]

    def tensors(self, file: str) -> dict[str, np.ndarray]:
        """The arrays of a safetensors file, in float32."""
        reader, path = require("safetensors.numpy", "models"), self.path(file)
        with reading(path):
            stored = reader.load_file(path)
        return {name: array.astype(np.float32, copy=False) for name, array in stored.items()}

    def unsupported(self, what: str) -> ValueError:
        """The error for a setting that would change the vectors, and is not implemented here."""
        return ValueError(
            f"The model {self.name} needs {what}, which nearwise cannot apply. Choose another "
            "model, or make the vectors with the model's own library and pass them as a column."
        )

    def used(self) -> list[str]:
        """Every file that can change a vector, whether or not the model has it."""
        files = [WEIGHTS] * self.needs_weights + list(_FILES[self.version])
        if self.version == "1":
            return files
        for graph in map(PurePosixPath, _GRAPHS):
            if (path := self.folder / graph).is_file():
                names = _external_data(path, file_checksum(path))
                files += [str(graph.parent / name) for name in names]
        # The first module is the transformer, whose own weights the graph replaces.
        folders = [folder for _, folder in self.modules()[1:]]
        return files + [
            f"{folder}/{file}" for folder in folders for file in ("config.json", WEIGHTS)
        ]

    def checksum(self) -> str:
        """One SHA-256 for all the files that are used."""
        digest = hashlib.sha256()
        self.path(*([WEIGHTS] if self.needs_weights else _GRAPHS))  # It raises if there is none.
        for file in self.used():
            if (path := self.folder / file).is_file():
                digest.update(file_checksum(path))
        return digest.hexdigest()

    def session(self) -> Any:
        """The graph, ready to run. It gets one thread, because batches run side by side."""
        runtime, graph = require("onnxruntime", "models"), self.path(*_GRAPHS)
        options = runtime.SessionOptions()
        options.intra_op_num_threads = 1
        try:
            return runtime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's errors share no narrower base.
            raise ValueError(f"{graph} cannot be run ({error}). Fetch the model again.") from None


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Name a model's file in any error from parsing it. The libraries' errors share no base."""
    try:
        yield
    except Exception as error:
        raise ValueError(f"{path} cannot be read ({error}). Fetch the model again.") from None


@functools.lru_cache(maxsize=8)
def _external_data(graph: Path, checksum: bytes) -> list[str]:
    """The files in which a graph keeps weights. `checksum` renews this when the graph changes."""
    content, names = graph.read_bytes(), set()
    for found in _EXTERNAL_DATA.finditer(content):
        low, high = found[1], found[2][0]
        length = (low[0] & 127) + 128 * high if low else high
        names.add(content[found.end() : found.end() + length].decode(errors="replace"))
    return sorted(names)


def best_output(session: Any, preferred: tuple[str, ...]) -> str:
    """The first of the `preferred` outputs that the graph has, or else its first."""
    names = [output.name for output in session.get_outputs()]
    return next((name for name in preferred if name in names), names[0])


def run_graph(session: Any, output: str, inputs: dict[str, np.ndarray]) -> np.ndarray:
    """One output of a graph, in float32."""
    try:
        return np.asarray(session.run([output], inputs)[0], np.float32)
    except Exception as error:  # ONNX Runtime's errors share no narrower base.
        raise ValueError(
            f"The model cannot take the input that its settings describe ({error}). Export it "
            "again for feature extraction, with inputs of any size."
        ) from None


@functools.lru_cache(maxsize=8)
def _download(name: str, revision: str | None, version: str) -> Path:
    """The folder of the hub's copy, which is named after its commit."""
    folder = _fetch(name, revision, list(_FILES[version]))
    # Only those first files tell which others the model needs.
    if others := set(ModelFiles(name, folder, version).used()).difference(_FILES[version]):
        _fetch(name, folder.name, sorted(others))
    return folder


def _fetch(name: str, revision: str | None, files: list[str]) -> Path:
    hub = require("huggingface_hub", "models")
    from huggingface_hub.utils import tqdm

    class LateBar(tqdm):
        """Shows itself only for a real download, and not for files that are here already."""

        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(*args, **options | {"delay": 2, "leave": False})

    try:
        options = {"revision": revision, "allow_patterns": files, "tqdm_class": LateBar}
        return Path(hub.snapshot_download(name, **options))
    except Exception as error:  # The client lets its HTTP library's errors through.
        cause = (str(error).strip() or type(error).__name__).splitlines()[0]
        raise ValueError(
            f"The model {name} is not a folder here, and could not be fetched from the Hugging "
            f"Face hub ({cause}). Check the name and the connection, or name a folder."
        ) from error
