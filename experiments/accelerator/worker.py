"""An object in a process of its own, so that a crash, a hang or a corrupt CUDA context ends only
that process, and so that nothing is compiled already."""

import multiprocessing
import pkgutil
import traceback

_TIMEOUT_SECONDS = 180


class WorkerError(Exception):
    """A worker raised an exception, exited, or did not answer in time."""


class Worker:
    """A new process that imports and instantiates a class. Leaving the `with` block kills it.

    Args:
        class_path: "module:Class". The constructor takes no arguments.
    """

    def __init__(self, class_path):
        context = multiprocessing.get_context("spawn")
        self._connection, child_connection = context.Pipe()
        self._process = context.Process(target=_serve, args=(child_connection, class_path))
        self._process.start()
        child_connection.close()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.kill()

    def kill(self):
        """End the process, which frees its device memory."""
        self._process.kill()
        self._process.join()

    def submit(self, method, *arguments):
        """Start a method call. `receive` returns its result."""
        try:
            self._connection.send((method, arguments))
        except OSError as error:
            raise WorkerError(f"The worker process exited before {method} was called.") from error

    def receive(self):
        """Wait for the result of the submitted call, or raise WorkerError."""
        try:
            if not self._connection.poll(_TIMEOUT_SECONDS):
                raise WorkerError(f"The worker process timed out after {_TIMEOUT_SECONDS} s.")
            succeeded, result = self._connection.recv()
        except (EOFError, OSError) as error:
            self._process.join(5)
            status = self._process.exitcode
            raise WorkerError(f"The worker process exited with status {status}.") from error
        if not succeeded:
            raise WorkerError(result)
        return result

    def call(self, method, *arguments):
        """Call a method, and wait for its result."""
        self.submit(method, *arguments)
        return self.receive()


def _serve(connection, class_path):
    try:
        instance = pkgutil.resolve_name(class_path)()
        while True:
            method, arguments = connection.recv()
            connection.send((True, getattr(instance, method)(*arguments)))
    except Exception:
        connection.send((False, traceback.format_exc()))
        while connection.recv():  # stay alive until the parent has read the traceback
            pass
