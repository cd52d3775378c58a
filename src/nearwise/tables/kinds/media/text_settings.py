"""A text model's settings, read as Sentence Transformers reads them, and obeyed or refused."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from nearwise._core.linalg import unit_rows
from nearwise.tables.kinds.media.dinov2 import layer_norm
from nearwise.tables.kinds.media.models import WEIGHTS, ModelFiles

Layer = Callable[[np.ndarray], np.ndarray]

# Each takes the vectors of one text's tokens, and their positions counted from 1.
POOLINGS: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "cls": lambda tokens, _: tokens[0],
    "max": lambda tokens, _: tokens.max(axis=0),
    "mean": lambda tokens, _: tokens.mean(axis=0),
    "mean_sqrt_len_tokens": lambda tokens, _: tokens.sum(axis=0) / math.sqrt(len(tokens)),
    "weightedmean": lambda tokens, positions: np.average(tokens, axis=0, weights=positions),
    "lasttoken": lambda tokens, _: tokens[-1],
}
# Older models have a flag for each pooling. Several are joined in this order.
_POOLING_FLAGS = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
_ACTIVATIONS: dict[str, Layer] = {
    "Identity": lambda x: x,
    "Tanh": np.tanh,
    "ReLU": lambda x: np.maximum(x, 0),
    "GELU": lambda x: x * special.ndtr(x),
    "SiLU": lambda x: x * special.expit(x),
    "Sigmoid": special.expit,
}
# These models reserve their first two positions for padding.
_OFFSET_POSITIONS = ("roberta", "xlm-roberta", "camembert", "mpnet")
# Transformers writes 1e30 for a tokenizer without a limit, which is too large to pass on.
_UNLIMITED = 2**31 - 1


@dataclass(frozen=True)
class TextSettings:
    """How a text is cut into tokens, and how their vectors become one."""

    max_tokens: int
    poolings: tuple[str, ...]
    truncate_left: bool = False
    lower_case: bool = False
    prompt: str = ""
    pool_prompt: bool = True  # Whether the prompt's own tokens count in the pooling.
    layers: tuple[Layer, ...] = ()
    width: int | None = None  # The leading dimensions to keep.


def read_text_settings(files: ModelFiles, *, pooled: bool) -> TextSettings:
    """The settings of a model. A `pooled` graph has its pooling and later layers built in."""
    transformer, config = files.settings("sentence_bert_config.json"), files.settings("config.json")
    if files.version == "1":
        by_first = files.settings("1_Pooling/config.json").get("pooling_mode_cls_token")
        return TextSettings(
            transformer.get("max_seq_length") or 256, ("cls" if by_first else "mean",)
        )

    if transformer.get("processing_kwargs") or "message" in transformer.get("modality_config", ()):
        raise files.unsupported("a chat template or processing_kwargs")
    if (task := transformer.get("transformer_task", "feature-extraction")) != "feature-extraction":
        raise files.unsupported(f"the task {task!r}")
    tokenizer = files.settings("tokenizer_config.json")
    tokenizer |= transformer.get("tokenizer_args", {}) | transformer.get("processor_kwargs", {})
    pooling, layers = _modules(files, pooled)
    general = files.settings("config_sentence_transformers.json")
    prompt = general.get("prompts", {}).get(general.get("default_prompt_name")) or ""
    pool_prompt = pooling.get("include_prompt", True) or not prompt
    if pooled and not pool_prompt:
        raise files.unsupported("a prompt that is left out of the graph's own pooling")
    return TextSettings(
        max_tokens=transformer.get("max_seq_length") or _max_tokens(tokenizer, config),
        poolings=_poolings(files, pooling, config),
        truncate_left=tokenizer.get("truncation_side") == "left",
        lower_case=bool(transformer.get("do_lower_case")),
        prompt=prompt,
        pool_prompt=pool_prompt,
        layers=layers,
        width=general.get("truncate_dim"),
    )


def _max_tokens(tokenizer: dict[str, Any], config: dict[str, Any]) -> int:
    positions = config.get("max_position_embeddings") or config.get("n_positions") or -1
    positions -= 2 * (config.get("model_type") in _OFFSET_POSITIONS)
    limits = tokenizer.get("model_max_length") or -1, positions, _UNLIMITED
    return int(min(limit for limit in limits if limit > 0))


def _poolings(
    files: ModelFiles, pooling: dict[str, Any], config: dict[str, Any]
) -> tuple[str, ...]:
    # In a causal language model, only the last token has seen the whole text.
    is_causal = any(name.endswith("ForCausalLM") for name in config.get("architectures") or ())
    usual = "lasttoken" if is_causal and config.get("is_causal", True) and not pooling else "mean"
    flagged = [mode for flag, mode in _POOLING_FLAGS.items() if pooling.get(flag)]
    asked = pooling.get("pooling_mode") or flagged or usual
    modes = (asked,) if isinstance(asked, str) else tuple(asked)
    if not set(modes) <= set(POOLINGS):
        raise files.unsupported(f"the pooling {asked!r}")
    return modes


def _modules(files: ModelFiles, pooled: bool) -> tuple[dict[str, Any], tuple[Layer, ...]]:
    """The pooling's settings, and the layers that follow it."""
    modules = files.modules() or [("Transformer", ""), ("Pooling", "1_Pooling")]
    if [kind for kind, _ in modules[:2]] != ["Transformer", "Pooling"]:
        raise files.unsupported(f"the modules {', '.join(kind for kind, _ in modules)}")
    layers = () if pooled else tuple(_layer(files, *module) for module in modules[2:])
    return files.settings(f"{modules[1][1]}/config.json"), layers


def _layer(files: ModelFiles, kind: str, folder: str) -> Layer:
    config = files.settings(f"{folder}/config.json")
    ends = {config.get("module_input_name"), config.get("module_output_name")}
    if not ends <= {None, "sentence_embedding"}:
        raise files.unsupported(f"a {kind} module that works on other vectors than the text's")
    if kind == "Normalize":
        return unit_rows
    if kind == "Dropout":  # It acts only during training.
        return _ACTIVATIONS["Identity"]
    if kind not in ("Dense", "LayerNorm"):
        raise files.unsupported(f"the module {kind}")
    if not (files.folder / folder / WEIGHTS).is_file():
        # Its pytorch_model.bin is a pickle, which could run code.
        raise files.unsupported(f"a {kind} module without {WEIGHTS}")
    weights = files.tensors(f"{folder}/{WEIGHTS}")
    if kind == "LayerNorm":
        return lambda x: layer_norm(x, weights["norm.weight"], weights["norm.bias"], 1e-5)
    activation = config.get("activation_function", "Tanh").rpartition(".")[2]
    if activation not in _ACTIVATIONS:
        raise files.unsupported(f"the activation {activation}")

    def dense(x: np.ndarray) -> np.ndarray:
        y = _ACTIVATIONS[activation](x @ weights["linear.weight"].T + weights.get("linear.bias", 0))
        if not config.get("use_residual"):
            return y
        return y + (x @ weights["residual.weight"].T if "residual.weight" in weights else x)

    return dense
