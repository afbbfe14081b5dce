"""Waiting for what other processes do."""

import subprocess
import time


def wait_for(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return found


def pids_in(path, count):
    """The process ids that children wrote to `path`, once there are that many."""
    wait_for(lambda: path.exists() and len(path.read_text().split()) >= count)
    return path.read_text().split()


def all_end(pids):
    """Whether the processes go. A zombie that nobody reaps has gone."""

    def states():
        return subprocess.run(["ps", "-o", "stat=", "-p", ",".join(pids)], capture_output=True, text=True).stdout

    return wait_for(lambda: all(state.startswith("Z") for state in states().split()), 10)
