"""The forward pass against a float64 reference, and the texts that items and labels become."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from safetensors.numpy import save_file

from tagjax import Embedder, TagjaxError
from tagjax.core.compilation import record_compilations
from tagjax.embedding.packing import pack_batches
from tests.embedding.reference import (
    LAYER_NAMES,
    WIDTH,
    compute_embedding,
    compute_states,
    make_texts,
    normalize,
    update_json,
    write_json,
    write_model,
)

TOLERANCE = 2e-5


@pytest.mark.parametrize("model_type", LAYER_NAMES)
def test_embeddings_match_float64_reference(directory, model_type):
    tensors = write_model(directory, model_type)
    texts = ["", "unknown w1", *make_texts(80 if model_type == "bert" else 10)]
    expected = [compute_embedding(tensors, text, model_type=model_type) for text in texts]
    assert_allclose(Embedder.load(directory).embed(texts), expected, atol=TOLERANCE)


def test_pooling_modes_prompt_and_projection_match_reference(directory):
    tensors = write_model(directory, modules=["Dense"])
    modes = ["cls", "max", "mean", "mean_sqrt_len_tokens"]
    write_json(
        directory / "1_Pooling/config.json", {"pooling_mode": modes, "include_prompt": False}
    )
    write_json(directory / "config_sentence_transformers.json", {"prompts": {"query": "query: "}})
    dense = {"out_features": 5, "activation_function": "torch.nn.modules.activation.Tanh"}
    write_json(directory / "2_Dense/config.json", dense)
    weight = np.random.default_rng(0).normal(0, 0.05, (5, 4 * WIDTH)).astype(np.float32)
    save_file({"linear.weight": weight}, directory / "2_Dense/model.safetensors")

    def compute_expected(text, prompt_length):
        states = compute_states(tensors, text)[prompt_length:]
        pooled = [states[0], states.max(0), states.mean(0), states.sum(0) / len(states) ** 0.5]
        return np.tanh(weight @ np.concatenate(pooled))

    embedder, texts = Embedder.load(directory), make_texts(8, 10)
    with_prompt = [compute_expected(f"query: {text}", 2) for text in texts]
    assert_allclose(embedder.embed(texts, "query"), with_prompt, atol=TOLERANCE)
    assert_allclose(embedder.embed_labels(texts), list(map(normalize, with_prompt)), atol=TOLERANCE)
    without_prompt = [compute_expected(text, 0) for text in texts]
    assert_allclose(embedder.embed(texts), without_prompt, atol=TOLERANCE)
    with pytest.raises(TagjaxError, match=r"Unknown prompt 'qeury'\. Did you mean 'query'"):
        embedder.embed(texts, "qeury")


def test_default_prompt_lowercasing_and_tokenizer_length_are_read(directory, tensors):
    prompting = {"prompts": {"query": "query: "}, "default_prompt_name": "query"}
    write_json(directory / "config_sentence_transformers.json", prompting)
    write_json(directory / "sentence_bert_config.json", {"do_lower_case": True})
    write_json(directory / "tokenizer_config.json", {"model_max_length": 5})
    expected = compute_embedding(tensors, "query: w1 w2")
    assert_allclose(Embedder.load(directory).embed(["W1 w2 w3 w4"])[0], expected, atol=TOLERANCE)


def test_bfloat16_weights_with_prefix_and_old_norm_names_are_read(directory, tensors):
    rounded = {name: tensor.astype(ml_dtypes.bfloat16) for name, tensor in tensors.items()}
    renamed = {
        "bert." + name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): value
        for name, value in rounded.items()
    }
    save_file(renamed, directory / "model.safetensors")
    expected = compute_embedding(rounded, "w1 w2")
    assert_allclose(Embedder.load(directory).embed(["w1 w2"])[0], expected, atol=TOLERANCE)


def test_item_embedding_mixes_text_and_title_without_markup(embedder, tensors):
    titles = ["w1", "", "w5 w6", " ", "w7"]
    texts = ["<p>w2\n\n<b>w3</b></p><script>w9</script>", "w4", "", "<br>", "\ud800"]
    expected = [
        normalize(compute_embedding(tensors, "w1 w2 w3") + 0.5 * compute_embedding(tensors, "w1")),
        compute_embedding(tensors, "w4"),
        compute_embedding(tensors, "w5 w6"),
        np.zeros(WIDTH),
        normalize(compute_embedding(tensors, "w7 ?") + 0.5 * compute_embedding(tensors, "w7")),
    ]
    assert_allclose(embedder.embed_items(titles, texts), expected, atol=TOLERANCE)
    assert embedder.embed_items([], []).shape == (0, WIDTH)


def test_items_are_truncated_to_max_item_tokens(directory, tensors):
    embedder = Embedder.load(directory, max_item_tokens=4)
    actual = embedder.embed_items([""], ["w1 w2 " + "w3 " * 100_000])
    assert_allclose(actual[0], compute_embedding(tensors, "w1 w2"), atol=TOLERANCE)


def test_hyphens_and_underscores_separate_the_words_of_a_label(embedder, tensors):
    expected = [compute_embedding(tensors, "w1 w2")] * 3
    assert_allclose(embedder.embed_labels(["w1-w2", "w1_w2", "w1 w2"]), expected, atol=TOLERANCE)


def test_nothing_compiles_after_warm_up(embedder):
    embedder.warm_up()
    with record_compilations() as log:
        for count in (1, 7, 150):
            embedder.embed_items([""] * count, make_texts(count, seed=count), store=False)
    assert log.programs == []


@given(st.lists(st.integers(1, 100), min_size=1, max_size=60))
def test_packing_keeps_each_sequence_once_and_whole(lengths):
    sequences = [[index + 1] * length for index, length in enumerate(lengths)]
    unpacked, shapes = [], set()
    for tokens, *locations in pack_batches(sequences, 512):
        shapes.add(tokens.ids.shape)
        for index, row, segment in zip(*locations, strict=True):
            is_own = tokens.segments[row] == segment
            assert segment < tokens.ids.shape[1] // 2
            assert tokens.positions[row, is_own].tolist() == list(range(lengths[index]))
            unpacked.append(tokens.ids[row, is_own].tolist())
    assert sorted(unpacked) == sequences
    assert len(shapes) <= 2


@pytest.mark.parametrize(
    ("file", "changes", "message"),
    [
        ("config.json", {"model_type": "t5"}, "model_type is 't5', and tagjax supports 'bert'"),
        ("config.json", {"position_embedding_type": "alibi"}, "position_embedding_type is 'alibi'"),
        ("config.json", {"hidden_act": "swish"}, "hidden_act is 'swish'"),
        ("config.json", {"hidden_size": None}, "configuration is malformed"),
        ("config.json", {"num_hidden_layers": 3}, "no floating-point tensor 'encoder.layer.2"),
        ("1_Pooling/config.json", {"pooling_mode": "lasttoken"}, "pooling mode is 'lasttoken'"),
    ],
)
def test_unsupported_configuration_is_refused(directory, tensors, file, changes, message):
    update_json(directory / file, **changes)
    with pytest.raises(TagjaxError, match=message):
        Embedder.load(directory).embed(["w1"])


@pytest.mark.parametrize("file", ["modules.json", "model.safetensors", "tokenizer.json"])
def test_missing_or_truncated_file_is_named(directory, tensors, file):
    path = directory / file
    path.write_bytes(path.read_bytes()[:50])
    with pytest.raises(TagjaxError, match=f"{file} is not .*valid"):
        Embedder.load(directory).embed(["w1"])
    path.unlink()
    with pytest.raises(TagjaxError, match=f"Cannot use the embedder .*it has no {file}"):
        Embedder.load(directory)


def test_unsupported_module_is_refused(directory):
    write_model(directory, modules=["LSTM"])
    with pytest.raises(TagjaxError, match="modules are Transformer, Pooling, LSTM"):
        Embedder.load(directory)


def test_all_minilm_matches_values_recorded_from_sentence_transformers():
    try:
        embedder = Embedder.load("all-MiniLM-L6-v2")
    except TagjaxError as error:
        if "could not be downloaded" not in str(error):
            raise
        pytest.skip(str(error))
    actual = embedder.embed(["How long should sourdough rise?", "Crème BRÛLÉE, 東京"])
    expected = [
        [-0.01705, -0.010717, 0.003603, -0.009922],
        [0.075789, -0.021351, 0.011842, -0.036014],
    ]
    assert_allclose(actual[:, :4], expected, atol=1e-5)
