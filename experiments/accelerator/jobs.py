"""The jobs, and the order in which their worker processes run."""

from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from experiments.accelerator.worker import Worker, WorkerError
from tagjax.benchmark.shapes import get_shape
from tagjax.benchmark.timing import summarize_times

_TAGJAX_WORKERS = "experiments.accelerator.tagjax_workers"
_PEER_TIMER = "experiments.accelerator.torch_peers:PeerTimer"
_TURN_COUNT, _TURN_SECONDS = 5, 0.1


class TimedJob(NamedTuple):
    """A workload of `tagjax bench` at a standard size, timed in turns with its peers."""

    title: str
    workload: str
    size: str = "paper"


class ColdJob(NamedTuple):
    """The first `tagjax.train` of a process that has no compilation cache."""

    title: str
    dataset: str
    model: str
    settings: dict
    quick_settings: dict
    time_again: bool = False


class RepeatJob(NamedTuple):
    """The agreement between the suggestions of two processes that run the job `cold_job`."""

    title: str
    cold_job: str


JOBS = {
    "epoch": TimedJob("TR-AAE epoch", "tr-aae epoch"),
    "paper": ColdJob(
        "TR-AAE, the paper's 1,000 epochs",
        "citeulike-a",
        "tr-aae",
        {"preset": "paper", "epochs": 1_000, "validation": 0},
        quick_settings={"epochs": 3},
    ),
    "ease": TimedJob("EASE fit", "ease"),
    "ease-large": TimedJob("EASE fit", "ease", "large"),
    "admm": TimedJob("ADMM, 20 steps", "admm"),
    "top-k": TimedJob("top-k", "top-k"),
    "blend": ColdJob("first train of blend", "stackexchange", "blend", {}, {}, time_again=True),
    "repeat-tr-aae": RepeatJob("tr-aae, same top five from one seed", "paper"),
    "repeat-blend": RepeatJob("blend, same top five from one seed", "blend"),
}

# For each workload, the keyword arguments of each variant of its peer.
_FASTEST = {"use_compile": True, "use_graph": True}
PEER_VARIANTS = {
    "tr-aae epoch": {
        "dense input, torch.compile, CUDA graph": {"sparse_input": False} | _FASTEST,
        "EmbeddingBag, torch.compile, CUDA graph": {"sparse_input": True} | _FASTEST,
        "dense input, CUDA graph": {"sparse_input": False, "use_graph": True},
        "EmbeddingBag, eager": {"sparse_input": True},
    },
    "ease": {
        "dense Gram matrix, cholesky_inverse": {"sparse_gram": False},
        "sparse Gram matrix, cholesky_inverse": {"sparse_gram": True},
    },
    "admm": {"torch.compile, CUDA graph": _FASTEST, "CUDA graph": {"use_graph": True}, "eager": {}},
    "top-k": {
        "EmbeddingBag, topk": {"product": "embedding_bag"},
        "sparse product, topk": {"product": "sparse"},
        "dense product, topk": {"product": "dense"},
    },
}


class JobRunner:
    """Runs jobs on JAX's default device.

    Args:
        quick: use small shapes, one turn, and one uncompiled variant of each peer.
        use_peers: also time PyTorch.

    Attributes:
        environment: the device's description and measured rates.
    """

    def __init__(self, quick, use_peers):
        self._quick, self._use_peers = quick, use_peers
        self._first_suggestions = {}
        with Worker(f"{_TAGJAX_WORKERS}:Inspector") as inspector:
            self.environment = inspector.call("describe", quick)

    def run_job(self, name):
        """Return the result of `JOBS[name]`. Raise WorkerError if tagjax's part of it fails."""
        job = JOBS[name]
        match job:
            case TimedJob():
                return self._run_timed_job(job)
            case ColdJob():
                result, self._first_suggestions[name] = self._train(job, job.time_again)
                return result
            case RepeatJob():
                return self._run_repeat_job(job)

    def _run_timed_job(self, job):
        shape = get_shape(job.workload, "small" if self._quick else job.size)
        variants = self._select_variants(job.workload)
        with ExitStack() as stack:
            timer = stack.enter_context(Worker(f"{_TAGJAX_WORKERS}:WorkloadTimer"))
            peers = _PeerGroup(
                {name: stack.enter_context(Worker(_PEER_TIMER)) for name in variants}
            )
            # The peers compile afterwards, so that they do not disturb tagjax's compile time.
            result = timer.call("build", job.workload, shape, self.environment["rates"])
            peers.build(job.workload, shape, self.environment["platform"], variants)
            seconds = []
            turn_count, turn_seconds = (1, 0) if self._quick else (_TURN_COUNT, _TURN_SECONDS)
            for _ in range(turn_count):
                seconds += timer.call("time_turn", turn_seconds)
                peers.time_turn(turn_seconds)
            result |= _summarize(seconds, timer.call("compute_error"), result["tolerance"])
            return result | {"shape": shape, "peers": peers.summarize(result["tolerance"])}

    def _select_variants(self, workload):
        variants = list(PEER_VARIANTS[workload].items()) if self._use_peers else []
        if self.environment["platform"] != "gpu":
            variants = [(name, options) for name, options in variants if "use_graph" not in options]
        return dict(variants[:1] if self._quick else variants)

    def _train(self, job, time_again=False):
        settings = job.settings | (job.quick_settings if self._quick else {})
        with Worker(f"{_TAGJAX_WORKERS}:ColdTrainer") as trainer:
            result = trainer.call("train", job.dataset, job.model, settings, self._quick)
            suggestions = trainer.call("suggest")
            if time_again:
                result["warm_seconds"] = trainer.call("time_training")
        return result | {"status": "ok"}, suggestions

    def _run_repeat_job(self, job):
        cold_job = JOBS[job.cold_job]
        first = self._first_suggestions.get(job.cold_job) or self._train(cold_job)[1]
        result, second = self._train(cold_job)
        return result | compute_agreement(first, second)


def compute_agreement(first, second):
    """Return the fractions of items with the same tags in order, and with the same scores too.

    Args:
        first: a list of (tag, score) pairs for each item.
        second: the same from another run.
    """
    items = list(zip(first, second, strict=True))
    same_tags = sum([tag for tag, _ in a] == [tag for tag, _ in b] for a, b in items)
    same_scores = sum(a == b for a, b in items)
    return {"same_tags": same_tags / len(items), "same_scores": same_scores / len(items)}


class _PeerGroup:
    """The variants of one peer. A variant that fails is recorded and dropped; the rest go on."""

    def __init__(self, workers):
        self._workers = workers
        self._results = {name: {} for name in workers}
        self._seconds = {name: [] for name in workers}

    def build(self, workload, shape, platform, variants):
        for name, worker in list(self._workers.items()):
            with self._drop_on_failure(name):
                worker.submit("build", workload, shape, platform, variants[name])
        for name, worker in list(self._workers.items()):
            with self._drop_on_failure(name):
                self._results[name] = worker.receive()

    def time_turn(self, min_seconds):
        for name, worker in list(self._workers.items()):
            with self._drop_on_failure(name):
                self._seconds[name] += worker.call("time_turn", min_seconds)

    def summarize(self, tolerance):
        for name, worker in list(self._workers.items()):
            with self._drop_on_failure(name):
                error = worker.call("compute_error")
                self._results[name] |= _summarize(self._seconds[name], error, tolerance)
        return self._results

    @contextmanager
    def _drop_on_failure(self, name):
        try:
            yield
        except WorkerError as error:
            self._workers.pop(name).kill()
            self._results[name] = {"status": "failed", "traceback": str(error)}


def _summarize(seconds, error, tolerance):
    status = "ok" if error <= tolerance else "wrong"
    return summarize_times(seconds) | {"error": error, "status": status}
