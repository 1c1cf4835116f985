import math

import pytest

from opbench.bench.host import quota

V2 = "30 25 0:26 {root} {folder} rw - cgroup2 cgroup2 rw"
V1 = "31 25 0:27 {root} {folder} rw - cgroup cgroup rw,cpu,cpuacct"


@pytest.mark.parametrize(
    ("mount", "root", "group", "files", "cpus"),
    [
        (V2, "/", "0::/", {"cpu.max": "100000 100000"}, 1),
        (V2, "/", "0::/a/b", {"a/cpu.max": "250000 100000", "a/b/cpu.max": "max 100000"}, 2.5),
        (V2, "/", "0::/a", {"a/cpu.max": "max 100000"}, math.inf),
        (
            V1,
            "/docker/1",
            "3:cpu,cpuacct:/docker/1",
            {"cpu.cfs_quota_us": 50000, "cpu.cfs_period_us": 100000},
            0.5,
        ),
        (V1, "/", "3:cpu,cpuacct:/", {"cpu.cfs_quota_us": -1, "cpu.cfs_period_us": 100000}, math.inf),
    ],
)
def test_the_tightest_quota_of_the_groups_above_counts(tmp_path, mount, root, group, files, cpus):
    folder = tmp_path / "control groups"
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"{text}\n")
    (tmp_path / "cgroup").write_text(group + "\n")
    (tmp_path / "mountinfo").write_text(mount.format(root=root, folder=str(folder).replace(" ", r"\040")))
    assert quota.cpu_quota(tmp_path) == cpus


@pytest.mark.parametrize(("cpus", "workers"), [(0.2, 1), (1, 1), (2.5, 3), (math.inf, 8)])
def test_a_quota_limits_the_workers_of_eight_cores(monkeypatch, cpus, workers):
    monkeypatch.setattr(quota, "cpu_quota", lambda: cpus)
    assert quota.usable_cores(8) == workers
