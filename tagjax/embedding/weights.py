"""Converting the safetensors weights of a pretrained model to `SentenceTransformer` parameters."""

import re
from pathlib import Path

import jax
import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from tagjax.core.types import Params
from tagjax.embedding.description import ModelDescription
from tagjax.embedding.transformer import TransformerConfig
from tagjax.errors import TagjaxError

_PREFIX = re.compile(r"^(bert|distilbert|mpnet|roberta)\.")
_OLD_NORM_NAMES = {"gamma": "weight", "beta": "bias"}
# The names of each part of a layer in BERT and RoBERTa, in MPNet, and in DistilBERT.
_LAYER_PARTS = {
    "query": ("attention.self.query", "attention.attn.q", "attention.q_lin"),
    "key": ("attention.self.key", "attention.attn.k", "attention.k_lin"),
    "value": ("attention.self.value", "attention.attn.v", "attention.v_lin"),
    "attention_output": ("attention.output.dense", "attention.attn.o", "attention.out_lin"),
    "attention_norm": ("attention.output.LayerNorm", "attention.LayerNorm", "sa_layer_norm"),
    "intermediate": ("intermediate.dense", "ffn.lin1"),
    "output": ("output.dense", "ffn.lin2"),
    "output_norm": ("output.LayerNorm", "output_layer_norm"),
}


def load_params(description: ModelDescription) -> Params:
    """Read a model's weights.

    Args:
        description: the model.

    Returns:
        The float32 parameters of `SentenceTransformer(description.config)`, on the default device.

    Raises:
        TagjaxError: a file is corrupt, or lacks a tensor of the shape that the configuration gives.
    """
    config, offset = description.config, description.position_offset
    width = config.hidden_size
    tensors = _Tensors(description.weight_paths[0])
    positions_shape = (config.position_count + offset, width)
    positions = tensors.get("embeddings.position_embeddings.weight", positions_shape)[offset:]
    if "embeddings.token_type_embeddings.weight" in tensors.by_name:
        # Every token of a single text has type 0.
        positions = positions + tensors.by_name["embeddings.token_type_embeddings.weight"][0]
    words = tensors.get("embeddings.word_embeddings.weight", (config.vocabulary_size, width))
    params = {
        "words": {"embedding": words},
        "positions": {"embedding": positions},
        "input_norm": tensors.get_norm("embeddings.LayerNorm", width),
    }
    if config.relative_bucket_count:
        shape = (config.relative_bucket_count, config.head_count)
        params["bias"] = {"embedding": tensors.get("encoder.relative_attention_bias.weight", shape)}
    for index in range(config.layer_count):
        params[f"layer_{index}"] = _convert_layer(tensors, index, config)

    input_size = width * len(config.pooling_modes)
    for index, projection in enumerate(config.projections):
        projection_tensors = _Tensors(description.weight_paths[1 + index])
        dense = projection_tensors.get_dense("linear", input_size, projection.output_size)
        params[f"projection_{index}"] = dense
        input_size = projection.output_size
    return jax.device_put(params)


class _Tensors:
    """The tensors of one safetensors file, by their names in a model without a task head."""

    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            stored = load_file(path)
        except SafetensorError as error:
            raise TagjaxError(f"{path} is not a valid safetensors file: {error}.") from error
        self.by_name = {}
        for name, tensor in stored.items():
            module, _, leaf = _PREFIX.sub("", name).rpartition(".")
            module = module.replace("transformer.layer.", "encoder.layer.")
            self.by_name[f"{module}.{_OLD_NORM_NAMES.get(leaf, leaf)}"] = tensor

    def get(self, name: str, shape: tuple[int, ...]) -> np.ndarray:
        tensor = self.by_name.get(name)
        if tensor is None or tensor.shape != shape or tensor.dtype.kind in "iu":
            raise TagjaxError(
                f"{self._path} does not match the embedder's config.json: it has no "
                f"floating-point tensor {name!r} of shape {shape}."
            )
        return tensor.astype(np.float32, copy=False)

    def get_norm(self, module: str, size: int) -> Params:
        scale, bias = (self.get(f"{module}.{leaf}", (size,)) for leaf in ("weight", "bias"))
        return {"scale": scale, "bias": bias}

    def get_dense(self, module: str, input_size: int, output_size: int) -> Params:
        kernel = self.get(f"{module}.weight", (output_size, input_size)).T
        if f"{module}.bias" not in self.by_name:
            return {"kernel": kernel, "bias": np.zeros(output_size, np.float32)}
        return {"kernel": kernel, "bias": self.get(f"{module}.bias", (output_size,))}


def _convert_layer(tensors: _Tensors, index: int, config: TransformerConfig) -> Params:
    modules = {}
    for part, names in _LAYER_PARTS.items():
        candidates = [f"encoder.layer.{index}.{name}" for name in names]
        stored = [name for name in candidates if f"{name}.weight" in tensors.by_name]
        modules[part] = (stored or candidates)[0]
    width, intermediate_size = config.hidden_size, config.intermediate_size
    inputs = [tensors.get_dense(modules[part], width, width) for part in ("query", "key", "value")]
    return {
        # One wide product is faster than three narrow ones.
        "query_key_value": jax.tree.map(lambda *parts: np.concatenate(parts, axis=-1), *inputs),
        "attention_output": tensors.get_dense(modules["attention_output"], width, width),
        "attention_norm": tensors.get_norm(modules["attention_norm"], width),
        "intermediate": tensors.get_dense(modules["intermediate"], width, intermediate_size),
        "output": tensors.get_dense(modules["output"], intermediate_size, width),
        "output_norm": tensors.get_norm(modules["output_norm"], width),
    }
