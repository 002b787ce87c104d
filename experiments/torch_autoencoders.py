"""The autoencoders in PyTorch with the paper's settings, as peers for the speed experiments."""

from itertools import pairwise

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from tagjax.data.batch import Sparse

HIDDEN_SIZE, LATENT_SIZE, CORRUPTION_RATE, SMOOTHING = 1000, 200, 0.5, 0.1
_DISCRIMINATOR_SIZES = (LATENT_SIZE, 100, 20, 1)


def round_up_to_alignment(width):
    """Round up to a multiple of 8, which cuBLAS needs for its fastest tensor-core kernels."""
    return -(-width // 8) * 8


def make_mlp(*sizes, activation=nn.ReLU):
    """Make dense layers of these sizes, with `activation` between them."""
    modules = [part for pair in pairwise(sizes) for part in (nn.Linear(*pair), activation())]
    return nn.Sequential(*modules[:-1])


def make_adam(parameters, **options):
    """Make a fused Adam, which on a GPU can be captured in a CUDA graph."""
    parameters = list(parameters)
    return torch.optim.Adam(parameters, fused=True, capturable=parameters[0].is_cuda, **options)


def minimize(optimizer, loss):
    """Do one update of the optimizer's own parameters."""
    optimizer.zero_grad()
    loss.backward(inputs=optimizer.param_groups[0]["params"])
    optimizer.step()


class TRAAE(nn.Module):
    """TR-AAE on dense input, tuned as tagjax's is.

    It builds no dense target, and one encoder pass serves both adversarial phases. All batches have
    one shape: an item with no tags is padding. The wide layers are padded to an aligned width.
    """

    def __init__(self, tag_count):
        super().__init__()
        self.tag_count, self.width = tag_count, round_up_to_alignment(tag_count)
        self.input_kernel = nn.Parameter(
            nn.init.xavier_uniform_(torch.empty(self.width, HIDDEN_SIZE))
        )
        self.input_bias = nn.Parameter(torch.zeros(HIDDEN_SIZE))
        self.latent_layer = nn.Linear(HIDDEN_SIZE, LATENT_SIZE)
        self.decoder = make_mlp(LATENT_SIZE, HIDDEN_SIZE, self.width)
        self.discriminator = make_mlp(*_DISCRIMINATOR_SIZES)

    def make_batches(self, matrices, device):
        """Convert CSR matrices to (uint8[B, width] tags, float32[B] tag counts) on `device`."""
        batch_size = max(matrix.shape[0] for matrix in matrices)
        batches = []
        for matrix in matrices:
            dense = np.zeros((batch_size, self.width), np.uint8)
            dense[matrix.nonzero()] = 1
            tags = torch.from_numpy(dense).to(device)
            batches.append((tags, tags.sum(1).float()))
        return batches

    def normalize_input(self, tags, tag_counts):
        """Return the input values, scaled to unit length for each item."""
        return tags * tag_counts.rsqrt()[:, None]

    def multiply_input(self, tags, values):
        """Return the first layer's product, [B, hidden]."""
        return values @ self.input_kernel

    def sum_tag_logits(self, tags, logits):
        """Return each item's sum of logits over its own tags, [B]."""
        return (tags[:, : self.tag_count] * logits).sum(1)

    def encode(self, tags, values):
        """Return the latent codes, [B, latent]."""
        return self.latent_layer(torch.relu(self.multiply_input(tags, values) + self.input_bias))

    def compute_reconstruction_loss(self, batch, corruption_rate=CORRUPTION_RATE):
        """Return the mean smoothed cross-entropy, and the corrupted input values."""
        tags, tag_counts = batch
        counts = tag_counts.clamp(min=1)
        values = functional.dropout(self.normalize_input(tags, counts), corruption_rate)
        logits = self.decoder(self.encode(tags, values))[:, : self.tag_count]
        tag_sums = self.sum_tag_logits(tags, logits)
        other_means = (logits.sum(1) - tag_sums) / (self.tag_count - counts)
        losses = logits.logsumexp(1) - (1 - SMOOTHING) * tag_sums / counts - SMOOTHING * other_means
        return _average_over_tagged(losses, tag_counts), values

    def compute_discriminator_loss(self, codes, tag_counts):
        """Return the loss of classifying prior samples as real and `codes` as fake."""
        real, fake = self.discriminator(torch.cat([torch.randn_like(codes), codes])).view(2, -1)
        losses = functional.softplus(-real) + functional.softplus(fake)
        return _average_over_tagged(losses, tag_counts)

    def compute_generator_loss(self, codes, tag_counts):
        """Return the loss of having `codes` classified as real."""
        losses = functional.softplus(-self.discriminator(codes)[:, 0])
        return _average_over_tagged(losses, tag_counts)

    def make_step(self, use_compile=False):
        """Return a function that does the three phases on one of `make_batches`' batches."""
        encoder_parameters = [self.input_kernel, self.input_bias, *self.latent_layer.parameters()]
        autoencoder_optimizer = make_adam([*encoder_parameters, *self.decoder.parameters()])
        discriminator_optimizer = make_adam(self.discriminator.parameters())
        generator_optimizer = make_adam(encoder_parameters)
        methods = [
            self.compute_reconstruction_loss,
            self.encode,
            self.compute_discriminator_loss,
            self.compute_generator_loss,
        ]
        if use_compile:
            methods = [torch.compile(method, fullgraph=True, dynamic=False) for method in methods]
        compute_loss, encode, compute_discriminator_loss, compute_generator_loss = methods

        def step(batch):
            tags, tag_counts = batch
            loss, values = compute_loss(batch)
            minimize(autoencoder_optimizer, loss)
            codes = encode(tags, values.detach())
            discriminator_loss = compute_discriminator_loss(codes.detach(), tag_counts)
            minimize(discriminator_optimizer, discriminator_loss)
            minimize(generator_optimizer, compute_generator_loss(codes, tag_counts))

        return step

    def export_layers(self):
        """Return the autoencoder's four (kernel, bias) pairs in NumPy, without the padding."""
        hidden_layer, output_layer = self.decoder[0], self.decoder[2]
        layers = [
            (self.input_kernel[: self.tag_count], self.input_bias),
            (self.latent_layer.weight.T, self.latent_layer.bias),
            (hidden_layer.weight.T, hidden_layer.bias),
            (output_layer.weight[: self.tag_count].T, output_layer.bias[: self.tag_count]),
        ]
        return [tuple(tensor.detach().cpu().numpy() for tensor in layer) for layer in layers]


class SparseTRAAE(TRAAE):
    """TR-AAE whose first layer is an EmbeddingBag. Its `tags` are the arrays of a `Sparse`."""

    def make_batches(self, matrices, device):
        """Convert CSR matrices to (padded flat arrays, float32[B] tag counts) on `device`."""
        batch_size = max(matrix.shape[0] for matrix in matrices)
        capacity = max(matrix.nnz for matrix in matrices)
        batches = []
        for matrix in matrices:
            flat = Sparse.from_csr(matrix, batch_size, capacity)
            arrays = (np.int64(flat.row), np.int64(flat.col), flat.value, np.int64(flat.start[:-1]))
            tags = tuple(torch.from_numpy(array).to(device) for array in arrays)
            batches.append((tags, torch.from_numpy(np.float32(flat.lengths)).to(device)))
        return batches

    def normalize_input(self, tags, tag_counts):
        rows, _, values, _ = tags
        return values * tag_counts.rsqrt()[rows]

    def multiply_input(self, tags, values):
        _, columns, _, offsets = tags
        return functional.embedding_bag(
            columns, self.input_kernel, offsets, mode="sum", per_sample_weights=values
        )

    def sum_tag_logits(self, tags, logits):
        rows, columns, values, _ = tags
        return logits.new_zeros(len(logits)).index_add(0, rows, logits[rows, columns] * values)


def make_plain_tr_aae_step(tag_count):
    """Make TR-AAE's step as it is usually written: a dense target, and three encoder passes."""
    encoder = make_mlp(tag_count, HIDDEN_SIZE, LATENT_SIZE)
    decoder = make_mlp(LATENT_SIZE, HIDDEN_SIZE, tag_count)
    discriminator = make_mlp(*_DISCRIMINATOR_SIZES)
    autoencoder_optimizer = make_adam([*encoder.parameters(), *decoder.parameters()])
    discriminator_optimizer = make_adam(discriminator.parameters())
    generator_optimizer = make_adam(encoder.parameters())

    def step(x):
        counts = x.sum(1, keepdim=True)
        target = x * (1 - SMOOTHING) / counts + (1 - x) * SMOOTHING / (tag_count - counts)
        corrupted = functional.dropout(functional.normalize(x), CORRUPTION_RATE)
        logits = decoder(encoder(corrupted))
        minimize(autoencoder_optimizer, functional.cross_entropy(logits, target))
        with torch.no_grad():
            codes = encoder(corrupted)
        real, fake = discriminator(torch.randn_like(codes)), discriminator(codes)
        losses = functional.softplus(-real) + functional.softplus(fake)
        minimize(discriminator_optimizer, losses.mean())
        fake = discriminator(encoder(corrupted))
        minimize(generator_optimizer, functional.softplus(-fake).mean())

    return step


def make_plain_mult_step(tag_count, variational):
    """Make the step of Mult-VAE if `variational`, and otherwise of Mult-DAE, on dense input."""
    encoder = make_mlp(tag_count, HIDDEN_SIZE, LATENT_SIZE * (1 + variational), activation=nn.Tanh)
    decoder = make_mlp(LATENT_SIZE, HIDDEN_SIZE, tag_count, activation=nn.Tanh)
    parameters = [*encoder.parameters(), *decoder.parameters()]
    optimizer = make_adam(parameters, weight_decay=0 if variational else 4e-5)

    def step(x):
        encoded = encoder(functional.dropout(functional.normalize(x), CORRUPTION_RATE))
        if variational:
            mean, log_variance = encoded.chunk(2, dim=1)
            divergence = 0.5 * (log_variance.exp() + mean**2 - 1 - log_variance).sum(1).mean()
            codes = mean + (log_variance / 2).exp() * torch.randn_like(mean)
        else:
            codes, divergence = encoded.tanh(), 0
        log_likelihood = (decoder(codes).log_softmax(1) * x).sum(1).mean()
        minimize(optimizer, 0.2 * divergence - log_likelihood)

    return step


def _average_over_tagged(losses, tag_counts):
    is_tagged = tag_counts > 0
    return (losses * is_tagged).sum() / is_tagged.sum()
