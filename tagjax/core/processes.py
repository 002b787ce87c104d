"""Host-side communication between the processes that share a mesh."""

import jax
import numpy as np
from jax.sharding import Mesh

_CHUNK_BYTES = 2**26


def is_multiprocess(mesh: Mesh | None) -> bool:
    """Return whether `mesh` includes devices of other processes."""
    return mesh is not None and len(mesh.local_devices) < mesh.size


def reduce_any(flags: list[bool]) -> list[bool]:
    """Return, for each flag, whether it is true in any process. Every process must call it."""
    from jax.experimental.multihost_utils import process_allgather

    return process_allgather(np.array(flags)).any(axis=0).tolist()


def broadcast_bytes(payload: bytes) -> bytes:
    """Return process 0's `payload` in every process. Every process must call it."""
    from jax.experimental.multihost_utils import broadcast_one_to_all

    def broadcast_chunk(chunk: bytes, size: int) -> bytes:
        source = chunk if jax.process_index() == 0 else bytes(size)
        return broadcast_one_to_all(np.frombuffer(source, np.uint8)).tobytes()

    length = int.from_bytes(broadcast_chunk(len(payload).to_bytes(8), 8))
    # The transfer passes through device memory, which may be smaller than the payload.
    return b"".join(
        broadcast_chunk(payload[start : start + _CHUNK_BYTES], min(_CHUNK_BYTES, length - start))
        for start in range(0, length, _CHUNK_BYTES)
    )
