"""Placement of arrays on a device mesh.

A mesh's axis "items" splits each batch. Its optional axis "tags" splits every parameter that has a
dimension of the size of the tag vocabulary.
"""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

BATCH_AXIS = "items"
TAG_AXIS = "tags"


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class TagSharded:
    """An array that is split over the tag axis of a mesh.

    JAX only passes evenly split arrays between programs, so the tag dimension is padded.

    Attributes:
        padded: the array, with zeros appended up to a multiple of the shard count.
        axis: the index of the tag dimension.
        tag_count: the size of that dimension without padding.
    """

    padded: Any
    axis: int = field(metadata={"static": True})
    tag_count: int = field(metadata={"static": True})

    def remove_padding(self) -> Any:
        """Return the array in its original shape."""
        return self.padded[(slice(None),) * self.axis + (slice(self.tag_count),)]


def use_mesh(mesh: Mesh | None) -> AbstractContextManager[Any]:
    """Return a context in which the `constrain_*` functions apply to `mesh`, if it is not None."""
    return nullcontext() if mesh is None else jax.set_mesh(mesh)


def flatten_mesh(mesh: Mesh) -> Mesh:
    """Return a mesh in which all devices of `mesh` lie on the batch axis."""
    return Mesh(mesh.devices.ravel(), (BATCH_AXIS,), (AxisType.Auto,))


def count_tag_shards(mesh: Mesh | None = None) -> int:
    """Return the size of the tag axis of `mesh`, by default the current mesh; 1 without one."""
    axis_sizes = jax.sharding.get_abstract_mesh().shape if mesh is None else mesh.shape
    return axis_sizes.get(TAG_AXIS, 1)


def put_on_mesh(tree: Any, mesh: Mesh | None, split: bool = False) -> Any:
    """Transfer a pytree that every process holds to the devices.

    Args:
        tree: the arrays.
        mesh: the devices, or None for the default device.
        split: whether to split each array's first dimension over the batch axis. By default, every
            device gets a full copy.

    Returns:
        A pytree of device arrays.
    """
    if mesh is None:
        return jax.device_put(tree)
    spec = PartitionSpec(BATCH_AXIS) if split else PartitionSpec()
    return jax.tree.map(partial(_put_array, mesh=mesh, spec=spec), tree)


def put_sharded_over_tags(tree: Any, mesh: Mesh | None, tag_count: int) -> Any:
    """Transfer host arrays to `mesh` in the layout that `shard_over_tags` gives them."""
    if mesh is None:
        return jax.device_put(tree)

    def put_leaf(leaf: Any) -> Any:
        axis = _find_tag_axis(leaf, tag_count, count_tag_shards(mesh))
        if axis is None:
            return _put_array(leaf, mesh, PartitionSpec())
        padded = np.pad(leaf, _compute_padding(leaf, axis, count_tag_shards(mesh)))
        return TagSharded(_put_array(padded, mesh, _make_tag_spec(axis)), axis, tag_count)

    return jax.tree.map(put_leaf, tree)


def shard_over_tags(tree: Any, tag_count: int) -> Any:
    """Under `jit`, split each array that has a dimension of size `tag_count` over the tag axis.

    Args:
        tree: the arrays, such as parameters and optimizer states.
        tag_count: the size of the tag vocabulary.

    Returns:
        `tree` with those arrays as `TagSharded` nodes, and all others replicated.
    """

    def shard_leaf(leaf: Array) -> Any:
        axis = _find_tag_axis(leaf, tag_count, count_tag_shards())
        if axis is None:
            return constrain_replicated(leaf)
        padded = jnp.pad(leaf, _compute_padding(leaf, axis, count_tag_shards()))
        return TagSharded(_constrain(padded, _make_tag_spec(axis)), axis, tag_count)

    return jax.tree.map(shard_leaf, tree)


def shard_like(tree: Any, template: Any) -> Any:
    """Under `jit`, give `tree` the layout of `template`, a result of `shard_over_tags`."""
    nodes = jax.tree.leaves(template, is_leaf=_is_tag_sharded)
    tag_counts = [node.tag_count for node in nodes if _is_tag_sharded(node)]
    return shard_over_tags(tree, tag_counts[0]) if tag_counts else constrain_replicated(tree)


def unwrap_shards(tree: Any) -> Any:
    """Replace each `TagSharded` node by its unpadded array. Under `jit`, it stays split."""

    def unwrap_node(node: Any) -> Any:
        if not _is_tag_sharded(node):
            return node
        return _constrain(node.remove_padding(), _make_tag_spec(node.axis))

    return jax.tree.map(unwrap_node, tree, is_leaf=_is_tag_sharded)


def fetch_to_host(tree: Any) -> Any:
    """Return replicated or `TagSharded` arrays as NumPy arrays. Every process must call it."""

    def fetch_node(node: Any) -> np.ndarray:
        if not _is_tag_sharded(node):
            return np.asarray(node)
        if node.padded.is_fully_addressable:
            padded = np.asarray(node.padded)
        else:
            from jax.experimental.multihost_utils import process_allgather

            padded = process_allgather(node.padded, tiled=True)
        return replace(node, padded=padded).remove_padding()

    return jax.tree.map(fetch_node, tree, is_leaf=_is_tag_sharded)


def get_local_copy(tree: Any, mesh: Mesh | None) -> Any:
    """Return the arrays of `tree`, which lie on `mesh`, on a single device of this process.

    Arrays that are sharded over tags are gathered, so every process must call it. If they would
    fill more than half of an accelerator's free memory, they go to the CPU device.
    """
    if mesh is None:
        return tree
    if count_tag_shards(mesh) == 1:
        return jax.tree.map(lambda leaf: leaf.addressable_data(0), tree)
    arrays = fetch_to_host(tree)
    device = mesh.local_devices[0]
    memory = device.memory_stats() or {}
    free_bytes = memory.get("bytes_limit", np.inf) - memory.get("bytes_in_use", 0)
    if 2 * sum(array.nbytes for array in jax.tree.leaves(arrays)) > free_bytes:
        device = jax.local_devices(backend="cpu")[0]
    return jax.device_put(arrays, device)


def constrain_batch_sharded(x: Any) -> Any:
    """Under a mesh, split the first dimension of `x` over the batch axis."""
    return _constrain(x, PartitionSpec(BATCH_AXIS))


def constrain_batch_and_tag_sharded(x: Any) -> Any:
    """Under a mesh with a tag axis, split a [batch, tags] array over both axes."""
    return _constrain(x, PartitionSpec(BATCH_AXIS, TAG_AXIS)) if count_tag_shards() > 1 else x


def constrain_replicated(tree: Any) -> Any:
    """Under a mesh, give every device a full copy of `tree`."""
    return _constrain(tree, PartitionSpec())


def _constrain(tree: Any, spec: PartitionSpec) -> Any:
    if BATCH_AXIS not in jax.sharding.get_abstract_mesh().auto_axes:
        return tree
    return jax.lax.with_sharding_constraint(tree, spec)


def _put_array(array: Any, mesh: Mesh, spec: PartitionSpec) -> Array:
    if isinstance(array, Array) and jax.process_count() == 1:
        # `may_alias=False`, because the training loop donates the result.
        return jax.device_put(array, NamedSharding(mesh, spec), may_alias=False)
    host_array = np.asarray(array)
    return jax.make_array_from_callback(
        host_array.shape, NamedSharding(mesh, spec), lambda index: host_array[index]
    )


def _is_tag_sharded(node: Any) -> bool:
    return isinstance(node, TagSharded)


def _find_tag_axis(array: Any, tag_count: int, shard_count: int) -> int | None:
    """Another dimension that has the same size may be split instead, which changes no result."""
    shape = np.shape(array)
    return shape.index(tag_count) if shard_count > 1 and tag_count in shape else None


def _compute_padding(array: Any, axis: int, shard_count: int) -> list[tuple[int, int]]:
    return [(0, -size % shard_count * (index == axis)) for index, size in enumerate(array.shape)]


def _make_tag_spec(axis: int) -> PartitionSpec:
    return PartitionSpec(*[None] * axis, TAG_AXIS)
