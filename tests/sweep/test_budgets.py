"""The memory that a sweep may use, and the time that it has left."""

import pytest
from rich.progress import Progress

from pktjax.report.progress import Lines
from pktjax.sweep.memory import room_in_cgroups


@pytest.mark.parametrize(
    ("files", "room"),
    [
        ({}, []),
        (
            {
                "proc/self/cgroup": "0::/job/step\n",
                "sys/fs/cgroup/job/step/memory.max": "max\n",
                "sys/fs/cgroup/job/memory.max": "1000\n",
                "sys/fs/cgroup/job/memory.current": "700\n",
                "sys/fs/cgroup/job/memory.stat": "anon 650\nactive_file 20\ninactive_file 30\n",
            },
            [350],
        ),
        (
            {
                "proc/self/cgroup": "4:memory:/docker/hidden\n1:cpu,cpuacct:/\n",
                "sys/fs/cgroup/memory/memory.limit_in_bytes": "500\n",
                "sys/fs/cgroup/memory/memory.usage_in_bytes": "100\n",
                "sys/fs/cgroup/memory/memory.stat": "total_active_file 1\ntotal_inactive_file 2\n",
            },
            [403],
        ),
    ],
    ids=["not Linux", "a Slurm job, version 2", "a container, version 1"],
)
def test_room_under_cgroup_limits(tmp_path, files, room):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert [*room_in_cgroups(tmp_path)] == room


def test_time_left_follows_the_pace_and_ignores_what_was_resumed():
    now = 0
    tally = Lines(Progress(get_time=lambda: now))
    tally.expect(100)
    tally.expect(-58)
    tally.finished("model", "done")  # BKT, while the network compiles
    assert tally.time_left() == ""
    now = 500
    tally.epoch("model", 1)
    assert tally.time_left() == ""
    now = 620
    tally.finished("model", "done")
    assert tally.time_left() == "about 1 h 20 min left"
    for _ in range(40):
        tally.finished("model", "done")
    assert tally.time_left() == ""

    now = 9000  # a script's next comparison
    tally.expect(3)
    now = 9010
    tally.finished("model", "done")
    tally.finished("model", "done")
    assert tally.time_left() == "about 5 s left"
