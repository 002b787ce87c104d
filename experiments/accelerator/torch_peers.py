"""The workloads of `tagjax bench` in PyTorch, on the same inputs and with the same checks."""

import math
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional

from experiments import torch_autoencoders
from experiments.accelerator import torch_admm
from experiments.accelerator.timer import Timer
from tagjax.benchmark import references, synthetic
from tagjax.benchmark.shapes import ADMM_STEPS, EASE_PENALTY, TOP_K
from tagjax.data.batch import BATCH_SIZE

_WARM_UP_CALLS = 3


class Peer(NamedTuple):
    """`dispatch` starts the computation, and `compute_error` checks what it returned."""

    dispatch: Callable
    compute_error: Callable

    def run(self):
        """Do the computation once, and return its answer when the device has finished."""
        answer = self.dispatch()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        return answer


class PeerTimer(Timer):
    """Times one variant of a workload's peer."""

    def build(self, workload_name, shape, platform, options):
        """Build the peer on the kind of device that JAX uses, and run it once."""
        warnings.filterwarnings("ignore", "Sparse (CSR tensor support|invariant checks)")
        warnings.filterwarnings("ignore", "TensorFloat32 tensor cores")
        device = torch.device({"gpu": "cuda", "cpu": "cpu"}[platform])
        torch.manual_seed(0)
        started = time.perf_counter()
        self.implementation = _BUILDERS[workload_name](device, **shape, **options)
        self.implementation.run()
        return {"build_seconds": time.perf_counter() - started, "version": str(torch.__version__)}


def capture_cuda_graph(function):
    """Record the kernels that `function()` launches, and return a function that replays them.

    The replay returns the tensors of the recorded call, which it overwrites. `function` must use
    fixed shapes and addresses, and must not synchronize with the host.
    """
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(_WARM_UP_CALLS):  # compilation and lazy state must not be recorded
            function()
    torch.cuda.current_stream().wait_stream(stream)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        output = function()

    def replay(keep_alive=function):  # the graph holds only the addresses of the inputs
        graph.replay()
        return output

    return replay


def build_training_peer(device, items, tags, sparse_input, use_compile=False, use_graph=False):
    """Build an epoch of TR-AAE in TF32. Unlike tagjax's, its batches are assembled in advance."""
    set_tf32(device, True)
    matrix = synthetic.make_tag_matrix(items, tags)
    order = np.random.default_rng(0).permutation(items)
    batch_rows = np.array_split(order, math.ceil(items / BATCH_SIZE))
    network_class = torch_autoencoders.SparseTRAAE if sparse_input else torch_autoencoders.TRAAE
    network = network_class(tags).to(device)
    batches = network.make_batches([matrix[rows] for rows in batch_rows], device)
    step = network.make_step(use_compile)
    checked = matrix[: references.CHECKED_COUNT]
    (checked_batch,) = network.make_batches([checked], device)

    def compute_reference_loss():
        layers = network.export_layers()
        return references.compute_autoencoder_loss(layers, checked, torch_autoencoders.SMOOTHING)[0]

    def train_epoch():
        for batch in batches:
            step(batch)

    def compute_error(_):
        expected = compute_reference_loss()
        if not expected < initial_loss:
            raise ValueError(f"The loss went from {initial_loss} to {expected} in training.")
        with torch.no_grad():
            actual, _ = network.compute_reconstruction_loss(checked_batch, corruption_rate=0.0)
        return references.compute_relative_error(actual.item(), expected)

    initial_loss = compute_reference_loss()
    return Peer(capture_cuda_graph(train_epoch) if use_graph else train_epoch, compute_error)


def build_ease_peer(device, items, tags, sparse_gram):
    """Build a fit of plain EASE, from a sparse matrix on the host to weights on the device."""
    matrix = synthetic.make_tag_matrix(items, tags)

    def fit():
        x = copy_to_dense(matrix, device)
        if sparse_gram:
            gram = copy_to_csr(matrix.T.tocsr(), device) @ x
        else:
            set_tf32(device, True)  # exact, since x is binary and the sums are in float32
            gram = x.T @ x
            set_tf32(device, False)
        gram = gram[:tags, :tags]
        gram.diagonal().add_(EASE_PENALTY)
        inverse = torch.cholesky_inverse(torch.linalg.cholesky(gram))
        return (inverse / -inverse.diagonal()).fill_diagonal_(0)

    def compute_error(weights):
        return references.compute_ease_error(matrix, EASE_PENALTY, weights.cpu().numpy())

    return Peer(fit, compute_error)


def build_admm_peer(device, features, tags, labels, use_compile=False, use_graph=False):
    """Build twenty ADMM steps in full float32, on a problem that is already factorised."""
    problem = synthetic.make_group_lasso_problem(features, tags, labels)
    step = torch_admm.step
    if use_compile:
        step = torch.compile(step, fullgraph=True, dynamic=False)
    solve = partial(torch_admm.solve, torch_admm.factorize(problem, device), step, ADMM_STEPS)

    def compute_error(weights):
        return references.compute_group_lasso_error(problem, weights.cpu().numpy())

    return Peer(capture_cuda_graph(solve) if use_graph else solve, compute_error)


def build_top_k_peer(device, items, tags, product):
    """Build the selection of each item's best five unknown tags, from host to host."""
    set_tf32(device, True)
    matrix = synthetic.make_tag_matrix(items, tags)
    width = torch_autoencoders.round_up_to_alignment(tags)
    weights = torch.rand(width, width, device=device)
    weights[:, tags:] = -1  # below every real score

    def rank():
        rows, columns, row_starts = copy_indices(matrix, device)
        if product == "embedding_bag":
            scores = functional.embedding_bag(columns, weights, row_starts[:-1], mode="sum")
        elif product == "sparse":
            scores = _make_csr(row_starts, columns, (items, width)) @ weights
        else:
            scores = _make_dense(rows, columns, (items, width)) @ weights
        scores[rows, columns] = -math.inf
        top_scores, top_ids = torch.topk(scores, TOP_K)
        return top_ids.cpu().numpy(), top_scores.cpu().numpy()

    def compute_error(ranking):
        host_weights = weights[:tags, :tags].cpu().numpy()
        return references.compute_linear_ranking_error(matrix, host_weights, *ranking)

    return Peer(rank, compute_error)


def set_tf32(device, enabled):
    """Allow TF32 in float32 products on a GPU, where it is JAX's default precision."""
    use_tf32 = enabled and device.type == "cuda"
    torch.set_float32_matmul_precision("high" if use_tf32 else "highest")


def copy_indices(matrix, device):
    """Copy a CSR matrix's rows, columns and row starts to `device` in one transfer."""
    rows = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
    joined = np.concatenate([rows, matrix.indices, matrix.indptr], dtype=np.int64)
    return torch.from_numpy(joined).to(device).split([matrix.nnz, matrix.nnz, len(matrix.indptr)])


def copy_to_dense(matrix, device):
    """Copy a binary CSR matrix to a dense tensor, whose width is padded for the tensor cores."""
    rows, columns, _ = copy_indices(matrix, device)
    width = torch_autoencoders.round_up_to_alignment(matrix.shape[1])
    return _make_dense(rows, columns, (matrix.shape[0], width))


def copy_to_csr(matrix, device):
    """Copy a binary CSR matrix to a CSR tensor."""
    _, columns, row_starts = copy_indices(matrix, device)
    return _make_csr(row_starts, columns, matrix.shape)


def _make_dense(rows, columns, shape):
    dense = torch.zeros(shape, device=rows.device)
    dense[rows, columns] = 1
    return dense


def _make_csr(row_starts, columns, shape):
    values = torch.ones(len(columns), device=columns.device)
    return torch.sparse_csr_tensor(row_starts.int(), columns.int(), values, shape)


_BUILDERS = {
    "tr-aae epoch": build_training_peer,
    "ease": build_ease_peer,
    "admm": build_admm_peer,
    "top-k": build_top_k_peer,
}
