from pathlib import Path

import pytest

from jaxnets import resources

GIGABYTE = 10**9
LAYOUTS = {
    "container": ("0::/", {"cpu.max": "300000 100000", "memory.max": GIGABYTE}),
    "systemd": (
        "0::/user.slice/job.scope",
        {
            "user.slice/cpu.max": "250000 100000",
            "user.slice/job.scope/cpu.max": "max 100000",
            "user.slice/memory.max": "max",
            "user.slice/job.scope/memory.max": GIGABYTE,
        },
    ),
    "slurm": (
        "5:memory:/slurm/job_1/step_0\n3:cpu,cpuacct:/slurm/job_1\n1:name=systemd:/other",
        {
            "cpu/cpu.cfs_quota_us": -1,
            "cpu/cpu.cfs_period_us": 100000,
            "cpu/slurm/job_1/cpu.cfs_quota_us": 300000,
            "cpu/slurm/job_1/cpu.cfs_period_us": 100000,
            "memory/slurm/job_1/memory.limit_in_bytes": GIGABYTE,
            "memory/slurm/job_1/step_0/memory.limit_in_bytes": 9223372036854771712,
        },
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_cgroup_limits_apply_at_any_depth(layout, monkeypatch):
    membership, limits = LAYOUTS[layout]
    Path("membership").write_text(membership)
    for name, value in limits.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(f"{value}\n")
    monkeypatch.setattr(resources, "CGROUP_MEMBERSHIP", Path("membership"))
    monkeypatch.setattr(resources, "CGROUP_ROOT", Path())
    monkeypatch.setattr("os.process_cpu_count", lambda: 64)
    assert resources.count_cores() == 3
    assert resources.get_free_memory() < GIGABYTE


def test_map_in_threads_keeps_the_order():
    assert list(resources.map_in_threads(str, range(50))) == [str(index) for index in range(50)]
