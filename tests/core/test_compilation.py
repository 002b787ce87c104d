import jax
import numpy as np

from tagjax.core.compilation import CompilationLog, record_compilations


def test_record_compilations_counts_each_shape_once():
    @jax.jit
    def double(x):
        return 2 * x

    with record_compilations() as log:
        for size in (3, 3, 4):
            double(np.ones(size))
    double(np.ones(5))
    assert log.programs == ["jit(double)"] * 2
    assert log.program_count == 2 and log.seconds > 0


def test_overlapping_spans_count_once():
    assert CompilationLog(spans=[(2, 3), (1, 4), (3, 6), (8, 9)]).seconds == 6
