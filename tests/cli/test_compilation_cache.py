import os
import subprocess
import sys

from tagjax.cli.compilation import evict_entries

PROGRAM = """
import jax
from tagjax.cli.compilation import enable_compilation_cache
enable_compilation_cache()
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
print(jax.jit(lambda x: x + 1)(1))
"""


def test_corrupt_entry_is_replaced_without_a_warning(tmp_path):
    environment = os.environ | {"TAGJAX_CACHE": str(tmp_path), "JAX_COMPILATION_CACHE_DIR": ""}

    def run_program():
        command = [sys.executable, "-c", PROGRAM]
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=True)

    run_program()
    (entry,) = (tmp_path / "compiled").glob("*-cache")
    entry.write_bytes(entry.read_bytes()[:20])
    result = run_program()
    assert result.stdout == "2\n" and "cache" not in result.stderr
    assert entry.stat().st_size > 20


def test_least_recently_used_entries_are_evicted(write, tmp_path):
    for name, access_time in (("a", 3), ("b", 1), ("c", 4), ("d", 2)):
        os.utime(write(f"{name}-cache", "x" * 10), (access_time, 0))
    evict_entries(tmp_path, max_bytes=25)
    assert sorted(os.listdir(tmp_path)) == ["a-cache", "c-cache"]
