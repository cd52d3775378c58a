"""Finding a pretrained model, on the hub or in a folder, and making sure that it is the same one.

A model here is an ONNX graph or plain weights, with JSON settings. Nothing else is fetched, so no
code from a model is run.
"""

import functools
import hashlib
import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from nearwise._core.messages import Argument, Message
from nearwise._core.optional import require
from nearwise.tables.kinds.media.cache import file_checksum

_GRAPHS = ("onnx/model.onnx", "model.onnx")
WEIGHTS = "model.safetensors"
# Everything that can change a vector. A large graph keeps its weights in a second file.
_FILES = (
    *_GRAPHS,
    *(f"{graph}_data" for graph in _GRAPHS),
    *("config.json", "tokenizer.json", "sentence_bert_config.json", "1_Pooling/config.json"),
    "preprocessor_config.json",
)
_HUB_NAME = re.compile(r"(?P<name>\w[\w.-]*/\w[\w.-]*)(@(?P<revision>[\w./-]+))?")


class Pretrained(NamedTuple):
    """A model as a metric records it: a name or a folder, the hub's commit, and a checksum."""

    name: str
    revision: str
    sha256: str

    @classmethod
    def find(cls, wanted: str, argument: str) -> "Pretrained":
        """The model in a folder, or the one that the hub has as ``owner/name[@revision]``."""
        if (folder := Path(wanted).expanduser()).is_dir():
            name, revision = str(folder.absolute()), ""
        elif match := _HUB_NAME.fullmatch(wanted):
            folder = _download(match["name"], match["revision"])
            name, revision = match["name"], folder.name
        else:
            raise ValueError(
                Message(
                    "{argument} is neither a folder nor a name on the Hugging Face hub, which has "
                    "the form owner/model.",
                    argument=Argument(argument, repr(wanted)),
                )
            )
        return cls(name, revision, ModelFiles(name, folder).checksum())

    def files(self) -> "ModelFiles":
        """The files of just this model. Any other would put rows in a different space."""
        moved = Path(os.environ.get("NEARWISE_MODELS", ""), re.split(r"[/\\]", self.name)[-1])
        if os.environ.get("NEARWISE_MODELS") and moved.is_dir():
            folder = moved
        elif self.revision:
            folder = _download(self.name, self.revision)
        elif not (folder := Path(self.name)).is_dir():
            raise ValueError(
                f"The metric needs the model in the folder {self.name}, which is not there. If it "
                "has moved, set NEARWISE_MODELS to the folder that now contains it."
            )
        files = ModelFiles(self.name, folder)
        if files.checksum() != self.sha256:
            raise ValueError(
                f"The metric was learned with the model {self}, but {folder} holds another model. "
                "Restore the original, or fit the metric again."
            )
        return files

    def checked(self) -> str:
        """The checksum, after making sure of it. A commit cannot change, but a folder can."""
        if not self.revision:
            self.files()
        return self.sha256

    def __str__(self) -> str:
        return f"{self.name} (revision {(self.revision or self.sha256)[:8]})"


@dataclass(frozen=True)
class ModelFiles:
    """A model's folder on this machine."""

    name: str
    folder: Path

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
        path = self.folder / file
        try:
            return dict(json.loads(path.read_bytes())) if path.is_file() else {}
        except (TypeError, ValueError) as error:
            raise ValueError(f"{path} is damaged ({error}). Fetch the model again.") from None

    def checksum(self) -> str:
        """One SHA-256 for all the files that are used."""
        digest = hashlib.sha256()
        if self.needs_weights:
            digest.update(file_checksum(self.path(WEIGHTS)))
        else:
            self.path(*_GRAPHS)
        for file in _FILES:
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


def best_output(session: Any, preferred: tuple[str, ...]) -> str:
    """The first of the `preferred` outputs that the graph has, or else its first."""
    names = [output.name for output in session.get_outputs()]
    return next((name for name in preferred if name in names), names[0])


@functools.lru_cache(maxsize=8)
def _download(name: str, revision: str | None) -> Path:
    """The folder of the hub's copy, which is named after its commit."""
    folder = _fetch(name, revision, list(_FILES))
    if ModelFiles(name, folder).needs_weights:
        _fetch(name, folder.name, [WEIGHTS])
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
