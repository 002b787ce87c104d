"""A tiny random sentence-transformers model on disk, and its forward pass in float64 NumPy."""

import json
import math

import numpy as np
from safetensors.numpy import save_file
from scipy.special import erf, softmax
from tokenizers import Tokenizer, models, pre_tokenizers, processors

WIDTH, HEAD_COUNT, LAYER_COUNT, INTERMEDIATE_SIZE, POSITION_COUNT, MAX_TOKENS = 16, 2, 2, 24, 34, 24
TOKENS = ["[UNK]", "[PAD]", "[CLS]", "[SEP]", "query:", *(f"w{index}" for index in range(40))]

_BERT_NAMES = (
    "attention.self.query attention.self.key attention.self.value attention.output.dense "
    "attention.output.LayerNorm intermediate.dense output.dense output.LayerNorm"
)
LAYER_NAMES = {
    "bert": _BERT_NAMES,
    "xlm-roberta": _BERT_NAMES,
    "mpnet": "attention.attn.q attention.attn.k attention.attn.v attention.attn.o "
    "attention.LayerNorm intermediate.dense output.dense output.LayerNorm",
    "distilbert": "attention.q_lin attention.k_lin attention.v_lin attention.out_lin "
    "sa_layer_norm ffn.lin1 ffn.lin2 output_layer_norm",
}


def write_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value))


def update_json(path, **changes):
    write_json(path, json.loads(path.read_text()) | changes)


def list_layer_modules(model_type, index):
    stack = "transformer" if model_type == "distilbert" else "encoder"
    return [f"{stack}.layer.{index}.{name}" for name in LAYER_NAMES[model_type].split()]


def write_model(directory, model_type="bert", modules=("Normalize",), seed=0):
    """Write a model with mean pooling and then `modules`, and return its tensors."""
    rng = np.random.default_rng(seed)
    shapes = {"embeddings.LayerNorm": (WIDTH,)}
    feed_forward = [(INTERMEDIATE_SIZE, WIDTH), (WIDTH, INTERMEDIATE_SIZE)]
    layer_shapes = [*[(WIDTH, WIDTH)] * 4, (WIDTH,), *feed_forward, (WIDTH,)]
    for index in range(LAYER_COUNT):
        shapes.update(zip(list_layer_modules(model_type, index), layer_shapes, strict=True))
    tensors = {}
    for module, shape in shapes.items():
        tensors[f"{module}.weight"] = rng.normal(float(len(shape) == 1), 0.3, shape)
        tensors[f"{module}.bias"] = rng.normal(0, 0.1, shape[0])
    tables = {"word": len(TOKENS), "position": POSITION_COUNT}
    if "bert" in model_type and model_type != "distilbert":
        tables["token_type"] = 2
    for name, size in tables.items():
        tensors[f"embeddings.{name}_embeddings.weight"] = rng.normal(size=(size, WIDTH))
    if model_type == "mpnet":
        tensors["encoder.relative_attention_bias.weight"] = rng.normal(size=(32, HEAD_COUNT))
    tensors = {name: tensor.astype(np.float32) for name, tensor in tensors.items()}

    kinds = ["Transformer", "Pooling", *modules]
    paths = ["", *(f"{index}_{kind}" for index, kind in enumerate(kinds[1:], 1))]
    entries = [
        {"path": path, "type": f"sentence_transformers.models.{kind}"}
        for path, kind in zip(paths, kinds, strict=True)
    ]
    write_json(directory / "modules.json", entries)
    write_json(directory / "config.json", _make_config(model_type))
    write_json(directory / "sentence_bert_config.json", {"max_seq_length": MAX_TOKENS})
    write_json(directory / "1_Pooling/config.json", {"pooling_mode_mean_tokens": True})
    save_file(tensors, directory / "model.safetensors")
    _write_tokenizer(directory / "tokenizer.json")
    return tensors


def _make_config(model_type):
    keys = ("hidden_size", "num_hidden_layers", "num_attention_heads", "intermediate_size")
    if model_type == "distilbert":
        keys = ("dim", "n_layers", "n_heads", "hidden_dim")
    return dict(zip(keys, (WIDTH, LAYER_COUNT, HEAD_COUNT, INTERMEDIATE_SIZE), strict=True)) | {
        "model_type": model_type,
        "vocab_size": len(TOKENS),
        "max_position_embeddings": POSITION_COUNT,
        "pad_token_id": 1,
    }


def _write_tokenizer(path):
    vocabulary = {token: index for index, token in enumerate(TOKENS)}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    template = [{"ids": [2]}, {"seq": "A"}, {"ids": [3]}]
    tokenizer.post_processor = processors.TemplateProcessing(template)
    tokenizer.save(path)


def compute_states(tensors, text, model_type="bert", max_tokens=MAX_TOKENS):
    """Return the last layer's float64[tokens, WIDTH] for one text, with no padding or packing."""
    tensors = {name: tensor.astype(float) for name, tensor in tensors.items()}
    words = [TOKENS.index(word) if word in TOKENS else 0 for word in text.split()]
    ids = [2, *words[: max_tokens - 2], 3]

    def apply_dense(module, x):
        return x @ tensors[f"{module}.weight"].T + tensors[f"{module}.bias"]

    def apply_norm(module, x):
        x = (x - x.mean(axis=1, keepdims=True)) / x.std(axis=1, keepdims=True)
        return x * tensors[f"{module}.weight"] + tensors[f"{module}.bias"]

    positions = np.arange(len(ids)) + (2 if model_type in ("mpnet", "xlm-roberta") else 0)
    x = tensors["embeddings.word_embeddings.weight"][ids]
    x += tensors["embeddings.position_embeddings.weight"][positions]
    x += tensors.get("embeddings.token_type_embeddings.weight", [0])[0]
    x = apply_norm("embeddings.LayerNorm", x)
    bias = np.zeros((len(ids), len(ids), HEAD_COUNT))
    if model_type == "mpnet":
        buckets = [[_find_bucket(key - query) for key in positions] for query in positions]
        bias = tensors["encoder.relative_attention_bias.weight"][buckets]
    for index in range(LAYER_COUNT):
        *inputs, output, first_norm, up, down, second_norm = list_layer_modules(model_type, index)
        heads = zip(*(np.hsplit(apply_dense(name, x), HEAD_COUNT) for name in inputs), strict=True)
        contexts = [
            softmax(query @ key.T / math.sqrt(key.shape[1]) + bias[..., head], axis=1) @ value
            for head, (query, key, value) in enumerate(heads)
        ]
        x = apply_norm(first_norm, x + apply_dense(output, np.hstack(contexts)))
        hidden = apply_dense(up, x)
        hidden *= (1 + erf(hidden / math.sqrt(2))) / 2
        x = apply_norm(second_norm, x + apply_dense(down, hidden))
    return x


def _find_bucket(offset):
    lower_bounds = [*range(9), 12, 16, 23, 32, 46, 64, 91]
    return sum(abs(offset) >= bound for bound in lower_bounds) - 1 + 16 * (offset > 0)


def normalize(vector):
    return vector / np.linalg.norm(vector)


def compute_embedding(tensors, text, **options):
    return normalize(compute_states(tensors, text, **options).mean(axis=0))


def make_texts(count, max_word_count=30, seed=0):
    rng = np.random.default_rng(seed)
    lengths = rng.integers(1, max_word_count, count)
    return [" ".join(rng.choice(TOKENS[5:], length)) for length in lengths]
