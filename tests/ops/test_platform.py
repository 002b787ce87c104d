"""Whole trainings, as an accelerator would run them."""

import re
from dataclasses import replace
from unittest import mock

import jax
import numpy as np
import pytest

import tagjax
from tagjax.core.compilation import record_compilations
from tagjax.ops import platform
from tests.stored.make_format1 import DIRECTORY, select_fields
from tests.stored.test_format1 import EXPECTED, assert_same_answers
from tests.support import SETTINGS, make_topic_dataset, mark_slow, use_accelerator_kernels

_SCATTER = re.compile(r'"stablehlo\.scatter".*?stablehlo\.return[^\n]*', re.S)


def lower_for_cuda(traced):
    return traced.lower(lowering_platforms=("cuda",)).as_text()


def count_order_dependent_scatters(module_text):
    return sum(
        "unique_indices = true" not in scatter
        and re.search(r"stablehlo\.(add|subtract|multiply) .*tensor<b?f\d+>", scatter) is not None
        for scatter in _SCATTER.findall(module_text)
    )


@pytest.mark.parametrize(("dtype", "expected"), [(np.float32, 1), (np.int32, 0)])
def test_only_float_scatter_adds_count_as_order_dependent(dtype, expected):
    add_ones = jax.jit(lambda total, indices: total.at[indices].add(1))
    traced = add_ones.trace(np.zeros(3, dtype), np.zeros(2, np.int32))
    assert count_order_dependent_scatters(lower_for_cuda(traced)) == expected


@pytest.mark.parametrize(
    "name", mark_slow(["blend", "clare", "ease", "knn", "mult-vae", "ncf", "tr-aae"], "mult-vae")
)
def test_training_and_scoring_lower_for_cuda_without_order_dependent_scatters(name):
    features = np.random.default_rng(0).normal(size=(130, 3)).astype(np.float32)
    data = replace(make_topic_dataset(130), features=features)
    module_texts, call, trace = {}, platform.Program.__call__, platform.Program.trace

    def record_module(method):
        def wrapper(program, *args, **kwargs):
            if program.__name__ not in module_texts and not platform._is_tracing():
                module_texts[program.__name__] = lower_for_cuda(trace(program, *args, **kwargs))
            return method(program, *args, **kwargs)

        return wrapper

    settings = SETTINGS[name] | ({"epochs": 1} if "epochs" in SETTINGS[name] else {})
    methods = {"__call__": record_module(call), "trace": record_module(trace)}
    with mock.patch.multiple(platform.Program, **methods), record_compilations() as log:
        tagger = tagjax.train(data, name, **settings)
        list(tagger.suggest_all(data, explain=name in ("blend", "clare")))
    # A program outside `ops.jit` would escape this test, and the GPU's compiler options.
    assert set(log.programs) <= {f"jit({function})" for function in module_texts}
    counts = {key: count_order_dependent_scatters(text) for key, text in module_texts.items()}
    assert "rank_batch" in counts and not any(counts.values()), counts


@pytest.mark.parametrize("name", ["blend-all", "knn-all", "clare-all", "ease", "tr-aae", "ncf"])
def test_accelerator_kernels_give_the_recorded_suggestions(name):
    expected = EXPECTED["taggers"][name]
    queries = select_fields(EXPECTED["queries"], expected["fields"])
    with use_accelerator_kernels():
        assert_same_answers(tagjax.load(DIRECTORY / f"{name}.model"), queries, expected)


def test_gpu_options_apply_only_to_the_outermost_program():
    double = platform.jit(lambda x: 2 * x)
    with mock.patch("jax.default_backend", return_value="gpu"):
        # JAX raises if a nested `jit` has compiler options.
        assert double(1.0) == jax.jit(jax.grad(double))(3.0) == jax.jit(lambda: double(1.0))() == 2
        with mock.patch.dict(platform._GPU_COMPILER_OPTIONS, unknown_option=1):
            misconfigured = platform.jit(lambda x: 2 * x)
        with pytest.raises(jax.errors.JaxRuntimeError, match="unknown_option"):
            misconfigured(1.0)
