import gc
import os
from contextlib import nullcontext, suppress

# The tests' programs are tiny, and would take longer to optimise than to run.
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
# Several test processes share one GPU.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import jax
import pytest
from hypothesis import settings
from typer.testing import CliRunner

import tagjax
from tagjax.cli import app, compilation
from tests.support import make_topic_dataset, use_accelerator_kernels

MAX_MAPPING_COUNT = 35_000

settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    """Tests never touch the user's cache, and compile each program once.

    Several runs of pytest share their programs if `TAGJAX_TEST_CACHE` names one directory.
    """
    own = tmp_path_factory.getbasetemp()
    shared = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own
    os.environ["TAGJAX_CACHE"] = os.environ.get("TAGJAX_TEST_CACHE", str(shared / "cache"))
    compilation.enable_compilation_cache()


@pytest.fixture(autouse=True, scope="module")
def release_compiled_programs():
    """Each compiled kernel is a memory mapping, and XLA aborts at Linux's limit of 65,530."""
    yield
    with suppress(FileNotFoundError), open("/proc/self/maps", "rb") as mappings:
        if mappings.read().count(b"\n") > MAX_MAPPING_COUNT:
            jax.clear_caches()
            gc.collect()


@pytest.fixture(params=["cpu", "accelerator"])
def kernels(request):
    """Run a test with the CPU kernels, and again with the accelerator kernels."""
    with use_accelerator_kernels() if request.param == "accelerator" else nullcontext():
        yield


@pytest.fixture
def real_data():
    def load(name, read=tagjax.datasets.load, **options):
        if not os.path.isdir(os.path.join(os.environ.get("TAGJAX_DATA", os.devnull), name)):
            pytest.skip(f"$TAGJAX_DATA has no {name}")
        return read(name, **options)

    return load


@pytest.fixture(scope="session")
def topics():
    return make_topic_dataset()


@pytest.fixture
def write(tmp_path):
    def write(name, content, encoding="utf-8"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return path

    return write


@pytest.fixture
def cli():
    def run(*arguments, status=0, stdin=None):
        result = CliRunner().invoke(app, list(map(str, arguments)), stdin, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run
