import threading

import pytest

from tagjax.errors import TagjaxError, logger
from tagjax.server.batcher import BackendError, Batcher


def run_jobs(jobs, max_batch_size):
    """Submit `jobs` while the worker is busy with the job "first"."""
    batches, is_busy, may_continue = [], threading.Event(), threading.Event()

    def process(batch):
        batches.append(list(batch))
        is_busy.set()
        may_continue.wait()
        logger.warning(f"Processing {batch}")
        if "invalid" in batch:
            raise TagjaxError("invalid job")
        if "secret" in batch:
            raise KeyError(*batch)
        return [job.upper() for job in batch]

    batcher = Batcher(process, max_batch_size)
    batcher.submit("first")
    is_busy.wait()
    futures = [batcher.submit(job) for job in jobs]
    if "cancelled" in jobs:
        futures[jobs.index("cancelled")].cancel()
    may_continue.set()
    batcher.close()
    return batches[1:], futures


def test_waiting_jobs_form_batches_and_finish_before_close():
    batches, futures = run_jobs(["a", "b", "cancelled", "c", "d"], 3)
    assert batches == [["a", "b", "c"], ["d"]]
    assert [future.result(0) for future in futures if not future.cancelled()] == list("ABCD")


def test_failing_job_fails_alone_and_its_text_is_not_logged(caplog):
    _, (before, invalid, failing, after) = run_jobs(["a", "invalid", "secret", "b"], 8)
    assert (before.result(0), after.result(0)) == ("A", "B")
    with pytest.raises(TagjaxError, match="invalid job"):
        invalid.result(0)
    with pytest.raises(BackendError, match="KeyError"):
        failing.result(0)
    assert "KeyError" in caplog.text and "secret" not in caplog.text
    assert "Processing" not in caplog.text
