import psutil
import pytest

from pyg_hetero_walks.checks import memory_limit


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/a/b", {"a/b/memory.max": "max", "a/memory.max": "5000", "memory.max": "9000"}, 5000),
        ("4:memory:/docker/1\n3:cpu:/", {"memory/memory.limit_in_bytes": "7000"}, 7000),
        ("0::/", {"memory.max": str(2**62)}, psutil.virtual_memory().total),
    ],
)
def test_the_memory_limit_is_the_lowest_around_the_process(tmp_path, membership, files, expected):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert memory_limit(tmp_path) == expected
