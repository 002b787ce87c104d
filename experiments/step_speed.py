"""Training steps at citeulike-a's shape and the paper's layer sizes, against eager PyTorch; or with
--products, TR-AAE's step against its own matrix products."""

import sys

import jax
import numpy as np
import torch

import tagjax
from experiments import torch_autoencoders as peers
from experiments.accelerator.torch_peers import Peer, copy_to_csr
from experiments.common import print_markdown_table, time_interleaved
from tagjax.benchmark.training_workloads import make_epoch_function
from tagjax.data.batch import BATCH_SIZE
from tagjax.data.encoder import Encoder

STEP_COUNT = 18  # an epoch of the training items


def make_tagjax_epoch(model, data):
    """Make the training loop's compiled epoch, which also assembles each batch."""
    dispatch = make_epoch_function(model, data)
    return lambda: jax.block_until_ready(dispatch())


def make_peer_epoch(step, batches):
    def train_epoch():
        for batch in batches:
            step(batch)

    return Peer(train_epoch, compute_error=None).run


def make_products_epoch(tag_count):
    """Make an epoch of only the dense products: each layer's, forward and backward."""
    kernel_shapes = [(1000, 200), (200, 1000), (1000, tag_count), (1000, 200)]
    layers = [
        [jax.numpy.zeros(shape) for shape in ((BATCH_SIZE, m), (m, n), (BATCH_SIZE, n))]
        for m, n in kernel_shapes
    ]

    def step(layers, _):
        products = [
            [gradient @ kernel.T, x.T @ gradient, x @ kernel] for x, kernel, gradient in layers
        ]
        return products, None

    run_epoch = jax.jit(lambda layers: jax.lax.scan(step, layers, length=STEP_COUNT)[0])
    return lambda: jax.block_until_ready(run_epoch(layers))


def format_step_time(epoch_seconds):
    return f"{1e3 * epoch_seconds / STEP_COUNT:.3g}"


def compare_with_products(data):
    epochs = {
        "step": make_tagjax_epoch(tagjax.models.TRAAE.preset("paper"), data),
        "products": make_products_epoch(data.n_tags),
    }
    times = time_interleaved(epochs, rounds=3)
    rows = [[name, format_step_time(seconds)] for name, seconds in times.items()]
    print_markdown_table([["", "ms"], *rows])


def compare_with_pytorch(data):
    device = torch.device("cuda" if jax.default_backend() == "gpu" else "cpu")
    torch.set_default_device(device)
    torch.set_float32_matmul_precision("high")  # TF32 on a GPU, as in JAX
    matrices = [data.tags[start : start + BATCH_SIZE] for start in range(0, len(data), BATCH_SIZE)]
    csr_batches = [copy_to_csr(matrix, device) for matrix in matrices]

    def make_plain_epoch(step):
        return make_peer_epoch(lambda batch: step(batch.to_dense()), csr_batches)

    tuned = peers.SparseTRAAE(data.n_tags)
    models = {
        "tr-aae": tagjax.models.TRAAE.preset("paper"),
        "mult-dae": tagjax.models.MultDAE(),
        "mult-vae": tagjax.models.MultVAE(),
    }
    peer_epochs = {
        "tr-aae": {
            "plain": make_plain_epoch(peers.make_plain_tr_aae_step(data.n_tags)),
            "tuned": make_peer_epoch(tuned.make_step(), tuned.make_batches(matrices, device)),
        },
        "mult-dae": {"plain": make_plain_epoch(peers.make_plain_mult_step(data.n_tags, False))},
        "mult-vae": {"plain": make_plain_epoch(peers.make_plain_mult_step(data.n_tags, True))},
    }
    rows = [["step", "peer", "tagjax ms", "PyTorch ms", "speed-up"]]
    for name, model in models.items():
        epochs = peer_epochs[name] | {"tagjax": make_tagjax_epoch(model, data)}
        times = time_interleaved(epochs, rounds=3)
        for variant in peer_epochs[name]:
            step_times = [format_step_time(times[key]) for key in ("tagjax", variant)]
            rows.append([name, variant, *step_times, f"{times[variant] / times['tagjax']:.2f}×"])
    print(f"{jax.devices()[0].device_kind}, JAX {jax.__version__}, PyTorch {torch.__version__}")
    print_markdown_table(rows)


def main():
    data = Encoder.fit(tagjax.datasets.load("citeulike-a"), ["tags"])[1]
    data = data.take(np.random.default_rng(0).permutation(len(data))[: BATCH_SIZE * STEP_COUNT])
    if "--products" in sys.argv:
        compare_with_products(data)
    else:
        compare_with_pytorch(data)


if __name__ == "__main__":
    main()
