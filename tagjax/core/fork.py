"""Detecting a forked child process, in which JAX would deadlock."""

import os
from functools import cache

from tagjax.errors import TagjaxError


def check_not_forked() -> None:
    """Call before running JAX. The first call records which process started JAX's threads.

    Raises:
        TagjaxError: this process is a fork of the recorded one, so it lacks those threads.
    """
    if _get_first_process_id() != os.getpid():
        raise TagjaxError(
            "This process was forked after its parent had loaded or trained a model, and JAX "
            "deadlocks in a forked child. Load the model only after forking, or use the "
            'multiprocessing start method "spawn" or "forkserver".'
        )


@cache
def _get_first_process_id() -> int:
    return os.getpid()
