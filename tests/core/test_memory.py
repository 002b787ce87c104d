import pytest

from tagjax import TagjaxError
from tagjax.core import memory


@pytest.mark.parametrize(
    ("membership", "limits"),
    [
        ("0::/\n", {"memory.max": "200000000"}),
        ("0::/job/step\n", {"job/memory.max": "200000000", "job/step/memory.max": "max"}),
        ("5:cpu:/\n4:memory:/docker/id\n", {"memory/memory.limit_in_bytes": "200000000"}),
    ],
)
def test_require_memory_respects_cgroup_limit(tmp_path, write, monkeypatch, membership, limits):
    monkeypatch.setattr(memory, "_CGROUP_MEMBERSHIP", write("cgroup", membership))
    monkeypatch.setattr(memory, "_CGROUP_ROOT", tmp_path)
    for name, limit in limits.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        write(name, f"{limit}\n")
    memory.require_memory(1.9e8, "A fit", "")
    with pytest.raises(TagjaxError, match=r"there are 0\.2 GB"):
        memory.require_memory(2.1e8, "A fit", "")
