"""A real Ray cluster of two nodes, a and b, on a network of their own that leads nowhere.

So nothing leaves the machine, although Ray looks for a route outside to learn its own address.
"""

import contextlib
import os
import shlex
import signal
import subprocess
from pathlib import Path

from gpuleak.system import procfs
from support.commands import wait_for
from support.recorded import TESTS

ADDRESSES = {"a": "192.0.2.1", "b": "192.0.2.2"}
# Ray reports even that its statistics are off, and so gets a URL that is none.
VARIABLES = [
    "RAY_USAGE_STATS_ENABLED=0",
    "RAY_USAGE_STATS_REPORT_URL=off",
    "RAY_AUTH_MODE=disabled",
    # Older releases hide the GPUs from an actor that asks for none.
    "RAY_EXPERIMENTAL_NOSET_CUDA_VISIBLE_DEVICES=1",
    # A busy machine must not pass for a dead one.
    "RAY_DASHBOARD_STARTUP_TIMEOUT_S=300",
    "RAY_DASHBOARD_SUBPROCESS_MODULE_WAIT_READY_TIMEOUT=300",
    "RAY_agent_register_timeout_ms=300000",
    "RAY_health_check_failure_threshold=100",
    "RAY_raylet_start_wait_time_s=300",
    "RAY_worker_register_timeout_seconds=300",
    "RAY_memory_monitor_refresh_ms=0",
]


class RayCluster:
    def __init__(self, folder, python):
        self.folder, self.python = folder, python
        self.ray = str(Path(python).with_name("ray"))
        self._started = []

    def start(self, with_dashboard):
        (self.folder / "ssh").symlink_to(TESTS / "programs/cluster/on_node")
        addresses = "".join(f"ip address add {each} dev lo; " for each in ADDRESSES.values())
        script = f"ip link set lo up; {addresses}echo; exec cat"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._network = subprocess.Popen(["unshare", "--net", "sh", "-ec", script], **pipes)
        self._started.append(self._network)
        assert self._network.stdout.readline()
        self._start_node("a", "--head", "--no-monitor", f"--include-dashboard={with_dashboard}")
        self._start_node("b", f"--address={ADDRESSES['a']}:6379")

    def _start_node(self, name, *options):
        home = self.folder / "nodes" / name
        home.mkdir(parents=True)
        # Without this file, Ray asks the clouds' metadata servers where it is.
        (home / "ray_bootstrap_config.yaml").write_text("{}")
        ports = 20000 + 1000 * list(ADDRESSES).index(name)
        command = [
            # As over a real ssh, where bash treats its start-up files differently.
            *("env", "SSH_CLIENT=1", *VARIABLES, self.ray, "start", *options),
            *(f"--node-ip-address={ADDRESSES[name]}", f'--resources={{"{name}":1}}'),
            *("--num-cpus=0", "--num-gpus=0", f"--object-store-memory={80 << 20}"),
            *(f"--min-worker-port={ports + 1}", f"--max-worker-port={ports + 999}"),
            f"--dashboard-agent-listen-port={ports}",
        ]
        line = f"{shlex.join(command)} >$HOME/log 2>&1; echo $? >$HOME/status"
        network = f"--net=/proc/{self._network.pid}/ns/net"
        self._started.append(
            subprocess.Popen(["nsenter", network, self.folder / "ssh", name, line])
        )
        status = home / "status"
        assert wait_for(lambda: status.exists() and status.read_text(), 400) == "0\n", (
            home / "log"
        ).read_text()

    def command_on(self, name, *command):
        """What runs a command on a node, in the present folder."""
        home = self.folder / "nodes" / name
        first = procfs.family(int((home / "pid").read_text()))[1]
        enter = ["nsenter", f"--target={first}", "--all", f"--wdns={os.getcwd()}"]
        variables = ["PATH=/usr/bin:/bin", f"HOME={home}", "TMPDIR=/mnt", *VARIABLES]
        return [*enter, "env", "-i", *variables, *map(str, command)]

    def stop(self):
        """Ending a node's first process ends all of that node."""
        for process in reversed(self._started):
            for pid in procfs.family(process.pid)[:2]:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            process.communicate()
