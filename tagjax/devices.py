"""Several devices, on one machine or many, as one JAX mesh."""

import os

import jax
import numpy as np
from jax.sharding import AxisType, Mesh

from tagjax.core.sharding import BATCH_AXIS, TAG_AXIS, flatten_mesh
from tagjax.errors import TagjaxError, make_unknown_name_error

CLUSTERS = ("slurm", "ompi", "mpi4py")


def mesh(count: int | None = None, tag_shards: int = 1) -> Mesh:
    """Create the mesh for `Run(mesh=...)`.

    Args:
        count: how many devices to use; by default, all.
        tag_shards: over how many devices a neural model's tag-sized parameters are split in
            training. Each batch is split over `count / tag_shards` such groups.

    Returns:
        A mesh with the axis "items" and, if `tag_shards` exceeds 1, the axis "tags".
    """
    devices = jax.devices()
    if count is not None and not 1 <= count <= len(devices):
        raise TagjaxError(
            f"{count} devices were requested, and JAX sees {len(devices)} ({devices[0].platform}). "
            "For virtual CPU devices, set JAX_NUM_CPU_DEVICES."
        )
    if jax.process_count() > 1 and count not in (None, len(devices)):
        raise TagjaxError(f"A multi-process run must use all {len(devices)} devices, not {count}.")
    devices = devices[:count]
    if tag_shards < 1 or len(devices) % tag_shards:
        raise TagjaxError(
            f"tag_shards must divide the device count, {len(devices)}, and {tag_shards} does not."
        )
    device_grid = np.array(devices).reshape(-1, tag_shards)
    grid_mesh = Mesh(device_grid, (BATCH_AXIS, TAG_AXIS), (AxisType.Auto, AxisType.Auto))
    return grid_mesh if tag_shards > 1 else flatten_mesh(grid_mesh)


def join(
    coordinator: str | None = None,
    processes: int | None = None,
    process: int | None = None,
    *,
    cluster: str | None = None,
    bind: str | None = None,
) -> None:
    """Connect to the other processes of a run. Call it before any other use of JAX.

    Args:
        coordinator: HOST:PORT, at which the other processes reach process 0.
        processes: the number of processes.
        process: the index of this process, from 0.
        cluster: "slurm", "ompi" or "mpi4py". JAX then reads any of the first three arguments that
            is omitted from that launcher's environment, and assigns each process one local GPU.
        bind: HOST or HOST:PORT, the only address at which process 0 listens. The default is the
            coordinator's address.
    """
    local_device_ids = None
    if cluster is not None:
        coordinator, processes, process, local_device_ids = _detect_cluster(
            cluster, coordinator, processes, process
        )
    if coordinator is None or not _has_port(coordinator):
        raise TagjaxError(f"The coordinator must be HOST:PORT, not {coordinator!r}.")
    if processes is None or process is None or not 0 <= process < processes:
        raise TagjaxError(
            f"process must be from 0 to processes − 1, not {process} with processes={processes}."
        )
    if bind is not None and not _has_port(bind):
        bind = f"{bind}:{coordinator.rpartition(':')[2]}"
    jax.distributed.initialize(
        coordinator,
        processes,
        process,
        local_device_ids,
        cluster_detection_method="deactivate",
        coordinator_bind_address=bind or coordinator,
    )


def _has_port(address: str) -> bool:
    host, _, port = address.rpartition(":")
    return bool(host) and port.isdecimal()


def _detect_cluster(
    cluster: str, coordinator: str | None, processes: int | None, process: int | None
) -> tuple[str | None, int | None, int | None, list[int] | None]:
    # JAX's public entry point hides the detected address, and then listens on every interface.
    from jax._src import clusters

    if cluster not in CLUSTERS:
        raise make_unknown_name_error("cluster", cluster, CLUSTERS)
    launchers = (clusters.SlurmCluster, clusters.OmpiCluster, clusters.Mpi4pyCluster)
    launcher = launchers[CLUSTERS.index(cluster)]
    if not launcher.is_env_present():
        raise TagjaxError(
            f"No {cluster} environment was found. Start the command with srun for slurm, or with "
            "mpirun for ompi and mpi4py, which requires the mpi4py package."
        )
    coordinator, processes, process, device_ids = launcher.auto_detect_unset_distributed_params(
        coordinator, processes, process, None, cluster, initialization_timeout=300
    )
    # JAX reads this variable only if no ids are passed.
    if device_ids is None or os.environ.get("JAX_LOCAL_DEVICE_IDS"):
        return coordinator, processes, process, None
    return coordinator, processes, process, list(device_ids)
