"""Platform-specific resource limits."""

from pystanbook._util.posix import read_cgroup_memory_limits


def test_cgroup_v1_and_v2_memory_limits_are_read(tmp_path):
    files = {
        "proc/self/cgroup": "4:memory:/old\n0::/hub/ann\n",
        "sys/fs/cgroup/memory/old/memory.limit_in_bytes": "300\n",
        "sys/fs/cgroup/hub/ann/memory.max": "max\n",
        "sys/fs/cgroup/hub/memory.max": "200\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert list(read_cgroup_memory_limits(tmp_path)) == [300, 200]
