"""Reading the configuration files of a sentence-transformers model directory."""

import hashlib
import json
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any

from tagjax.embedding.transformer import ACTIVATIONS, POOLING_MODES, Projection, TransformerConfig
from tagjax.errors import TagjaxError

MODULES_FILE = "modules.json"
WEIGHTS_FILE = "model.safetensors"
TOKENIZER_FILE = "tokenizer.json"
MODEL_TYPES = ("bert", "camembert", "distilbert", "mpnet", "roberta", "xlm-roberta")

_DISTILBERT_KEYS = {
    "dim": "hidden_size",
    "n_layers": "num_hidden_layers",
    "n_heads": "num_attention_heads",
    "hidden_dim": "intermediate_size",
    "activation": "hidden_act",
}
# The flags by which sentence-transformers stored the pooling modes in its earlier versions.
_POOLING_FLAGS = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}


@dataclass(frozen=True)
class ModelDescription:
    """What the configuration files of a sentence-transformers model say.

    Attributes:
        config: the architecture.
        position_offset: the row of the stored position embeddings that belongs to the first token.
        max_tokens: the length to which the model truncates a text, with its special tokens.
        lowercase: whether a text is lowercased before it is tokenized.
        prompts: the prefixes that the model was trained with, by name.
        default_prompt: the prefix of a text for which no prompt is named.
        pools_prompt: whether a prompt's tokens take part in pooling.
        tokenizer_path: the tokenizer's file.
        weight_paths: the transformer's weights, and then those of each projection.
        config_paths: the configuration files that were read.
    """

    config: TransformerConfig
    position_offset: int
    max_tokens: int
    lowercase: bool
    prompts: dict[str, str]
    default_prompt: str
    pools_prompt: bool
    tokenizer_path: Path
    weight_paths: list[Path]
    config_paths: list[Path]

    def compute_checksum(self) -> str:
        """Return the SHA-256, in hexadecimal, of the SHA-256 of each file that affects a result."""
        checksum = hashlib.sha256()
        for path in (*self.config_paths, self.tokenizer_path, *self.weight_paths):
            with path.open("rb") as file:
                checksum.update(hashlib.file_digest(file, "sha256").digest())
        return checksum.hexdigest()


def read_description(directory: Path) -> ModelDescription:
    """Read the configuration of the sentence-transformers model in `directory`.

    Args:
        directory: holds modules.json and the files of the modules that it lists.

    Returns:
        The description. The weights and the tokenizer are not opened, and need not exist yet.

    Raises:
        TagjaxError: a file is missing or malformed, or the model is of an unsupported kind. The
            message is a clause for `Embedder.load` to complete.
    """
    try:
        return _DescriptionReader(directory).read()
    except TagjaxError:
        raise
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise TagjaxError(f"its configuration is malformed ({error!r})") from error


class _DescriptionReader:
    """Parses the configuration files, and records which it has read."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._paths: list[Path] = []

    def read(self) -> ModelDescription:
        kinds, directories = self._read_modules()
        normalize = kinds[-1:] == ["Normalize"]
        dense_count = kinds.count("Dense")
        if (
            kinds
            != ["Transformer", "Pooling"] + ["Dense"] * dense_count + ["Normalize"] * normalize
        ):
            raise TagjaxError(
                f"its modules are {', '.join(kinds)}, and tagjax supports Transformer and Pooling, "
                "optionally followed by Dense and Normalize"
            )
        root, dense_directories = directories[0], directories[2 : 2 + dense_count]
        config, position_offset = _parse_architecture(self._read_json(root / "config.json"))
        pooling = self._read_json(directories[1] / "config.json")
        dense_layers = [self._read_json(path / "config.json") for path in dense_directories]
        settings = self._read_optional_json(root / "sentence_bert_config.json")
        tokenizer_settings = self._read_optional_json(root / "tokenizer_config.json")
        prompting = self._read_optional_json(self._directory / "config_sentence_transformers.json")

        max_tokens = settings.get("max_seq_length") or tokenizer_settings.get("model_max_length")
        prompts = {name: text or "" for name, text in (prompting.get("prompts") or {}).items()}
        return ModelDescription(
            config=replace(
                config,
                pooling_modes=_parse_pooling_modes(pooling),
                projections=tuple(map(_parse_projection, dense_layers)),
                normalize=normalize,
            ),
            position_offset=position_offset,
            max_tokens=int(min(max_tokens or config.position_count, config.position_count)),
            lowercase=bool(settings.get("do_lower_case")),
            prompts=prompts,
            default_prompt=prompts.get(prompting.get("default_prompt_name"), ""),
            pools_prompt=bool(pooling.get("include_prompt", True)),
            tokenizer_path=root / TOKENIZER_FILE,
            weight_paths=[path / WEIGHTS_FILE for path in (root, *dense_directories)],
            config_paths=self._paths,
        )

    def _read_modules(self) -> tuple[list[str], list[Path]]:
        """The class name and the directory of each module."""
        if not (self._directory / MODULES_FILE).is_file():
            raise TagjaxError(f"it has no {MODULES_FILE}, so it is no sentence-transformers model")
        modules = self._read_json(self._directory / MODULES_FILE)
        paths = [PurePosixPath(module["path"]) for module in modules]
        for path in paths:
            if path.is_absolute() or ".." in path.parts:
                raise TagjaxError(f"the module path {str(path)!r} leaves the model's directory")
        kinds = [module["type"].rpartition(".")[2] for module in modules]
        return kinds, [self._directory / path for path in paths]

    def _read_optional_json(self, path: Path) -> Any:
        return self._read_json(path) if path.is_file() else {}

    def _read_json(self, path: Path) -> Any:
        name = path.relative_to(self._directory).as_posix()
        if not path.is_file():
            raise TagjaxError(f"it has no {name}")
        self._paths.append(path)
        try:
            return json.loads(path.read_bytes())
        except ValueError as error:
            raise TagjaxError(f"its {name} is not valid JSON ({error})") from error


def _parse_architecture(stored: dict[str, Any]) -> tuple[TransformerConfig, int]:
    """The architecture in a transformers config.json, and the offset of its positions."""
    model_type = stored.get("model_type")
    _check_supported("model_type", model_type, MODEL_TYPES)
    if model_type == "distilbert":
        stored = {_DISTILBERT_KEYS.get(key, key): value for key, value in stored.items()}
    position_type = stored.get("position_embedding_type", "absolute")
    _check_supported("position_embedding_type", position_type, ("absolute",))
    _check_supported("is_decoder", bool(stored.get("is_decoder")), (False,))
    activation = stored.get("hidden_act", "gelu")
    _check_supported("hidden_act", activation, tuple(ACTIVATIONS))
    # RoBERTa and its descendants count positions from the id of the padding token, plus one.
    offset = 0 if model_type in ("bert", "distilbert") else stored.get("pad_token_id", 1) + 1
    config = TransformerConfig(
        vocabulary_size=int(stored["vocab_size"]),
        hidden_size=int(stored["hidden_size"]),
        layer_count=int(stored["num_hidden_layers"]),
        head_count=int(stored["num_attention_heads"]),
        intermediate_size=int(stored["intermediate_size"]),
        position_count=int(stored["max_position_embeddings"]) - offset,
        activation=activation,
        layer_norm_epsilon=float(stored.get("layer_norm_eps", 1e-12)),
        relative_bucket_count=32 if model_type == "mpnet" else 0,
    )
    return config, offset


def _parse_pooling_modes(stored: dict[str, Any]) -> tuple[str, ...]:
    flagged_modes = [mode for flag, mode in _POOLING_FLAGS.items() if stored.get(flag)]
    modes = stored.get("pooling_mode") or flagged_modes or "mean"
    modes = (modes,) if isinstance(modes, str) else tuple(modes)
    for mode in modes:
        _check_supported("pooling mode", mode, POOLING_MODES)
    return modes


def _parse_projection(stored: dict[str, Any]) -> Projection:
    activation = stored["activation_function"].rpartition(".")[2]
    _check_supported("activation_function", activation, ("Identity", "Tanh"))
    _check_supported("use_residual", bool(stored.get("use_residual")), (False,))
    return Projection(int(stored["out_features"]), activation == "Tanh")


def _check_supported(name: str, value: object, supported: tuple[object, ...]) -> None:
    if value not in supported:
        choices = ", ".join(map(repr, supported))
        raise TagjaxError(f"its {name} is {value!r}, and tagjax supports {choices}")
