"""Combining concurrent requests into batches, on a worker thread."""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from logging import LogRecord
from traceback import format_tb

from tagjax.errors import TagjaxError, logger

_is_processing = ContextVar("is_processing", default=False)


class BackendError(Exception):
    """A failure that the request did not cause. The message contains none of its text."""


class Batcher[Job, Outcome]:
    """Runs jobs on one thread. The jobs that arrive while it is busy form its next batch.

    No job waits for a batch to fill. What the library logs during a batch is discarded, because its
    warnings quote their input.

    Args:
        process: maps jobs to one outcome each. If it raises, it must have changed nothing, and it
            is called again for each job alone, so that only the jobs at fault fail.
        max_batch_size: the maximum number of jobs in one call of `process`.
    """

    def __init__(
        self, process: Callable[[Sequence[Job]], Sequence[Outcome]], max_batch_size: int
    ) -> None:
        self._process, self._max_batch_size = process, max_batch_size
        self._pending: deque[tuple[Job, Future[Outcome]]] = deque()
        self._executor = ThreadPoolExecutor(1, "tagjax-server")
        logger.addFilter(_is_loggable)

    def submit(self, job: Job) -> Future[Outcome]:
        """Queue `job`. The future has its outcome, a `TagjaxError` or a `BackendError`."""
        future: Future[Outcome] = Future()
        self._pending.append((job, future))
        self._executor.submit(self._run_next_batch)
        return future

    def close(self) -> None:
        """Finish the queued jobs, and stop the thread."""
        self._executor.shutdown()

    def _run_next_batch(self) -> None:
        batch: list[tuple[Job, Future[Outcome]]] = []
        while self._pending and len(batch) < self._max_batch_size:
            job, future = self._pending.popleft()
            if future.set_running_or_notify_cancel():
                batch.append((job, future))
        if batch:
            self._run_batch(batch)

    def _run_batch(self, batch: list[tuple[Job, Future[Outcome]]]) -> None:
        try:
            outcomes = self._process_without_logging([job for job, _ in batch])
        except Exception as error:
            if len(batch) > 1:
                for entry in batch:
                    self._run_batch([entry])
            else:
                batch[0][1].set_exception(_convert_error(error))
        else:
            for (_, future), outcome in zip(batch, outcomes, strict=True):
                future.set_result(outcome)

    def _process_without_logging(self, jobs: list[Job]) -> Sequence[Outcome]:
        token = _is_processing.set(True)
        try:
            return self._process(jobs)
        finally:
            _is_processing.reset(token)


def _is_loggable(_: LogRecord) -> bool:
    return not _is_processing.get()


def _convert_error(error: Exception) -> Exception:
    if isinstance(error, TagjaxError):
        return error
    if isinstance(error, BackendError):
        logger.error(str(error))
        return error
    # The message is left out, since it may quote the request.
    for line in "".join(format_tb(error.__traceback__)).splitlines():
        logger.error(line)
    logger.error(f"A request failed with {type(error).__name__}.")
    return BackendError(f"The model failed with {type(error).__name__}. See the server's log.")
