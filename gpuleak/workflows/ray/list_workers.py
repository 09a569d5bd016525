"""Asks Ray for a job's workers. Ray's own Python runs this file, and need not have gpuleak.

Its arguments are the cluster's address and gpuleak's name for the job. For each line of input it
prints a line of JSON. It reads the tables behind `ray list`, which itself needs the dashboard.
"""

import json
import signal
import sys
from typing import Any


def _list_workers(tables: Any, job: str) -> dict[str, dict[str, object]]:
    """The workers by their ids."""
    from ray.core.generated import common_pb2, gcs_pb2

    jobs = {
        each.job_id
        for each in map(
            gcs_pb2.JobTableData.FromString,
            tables.get_job_table(
                skip_submission_job_info_field=True, skip_is_running_tasks_field=True
            ),
        )
        if each.config.metadata.get("gpuleak") == job
    }
    hosts = {each["NodeID"]: each["NodeManagerHostname"] for each in tables.get_node_table()}
    found: dict[str, dict[str, object]] = {}

    def add(address: Any, pid: int, is_alive: bool, actor: str | None) -> None:
        node = (getattr(address, "node_id", None) or address.raylet_id).hex()
        host = hosts.get(node, node)
        found[address.worker_id.hex()] = {
            "host": host,
            "pid": pid,
            "is_alive": is_alive,
            "actor": actor,
        }

    for each in map(gcs_pb2.WorkerTableData.FromString, tables.get_worker_table()):
        # Older releases do not say whose a worker is, which leaves the actors.
        if each.worker_type == common_pb2.WORKER and getattr(each, "job_id", None) in jobs:
            add(each.worker_address, each.pid, each.is_alive, None)
    for each in map(gcs_pb2.ActorTableData.FromString, tables.get_actor_table(None, None)):
        # Between two lives, an actor has the last one's pid and no address.
        if each.job_id in jobs and each.pid and each.address.worker_id:
            name = f"{each.class_name} {each.name}".strip()
            add(each.address, each.pid, each.state != each.DEAD, name)
    return found


def main() -> None:
    # `ray job stop` signals every process of the job, and gpuleak still has a question then.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    answers, sys.stdout = sys.stdout, sys.stderr
    from ray._raylet import GcsClientOptions, GlobalStateAccessor

    address, job = sys.argv[1:]
    tables = GlobalStateAccessor(
        GcsClientOptions.create(
            address, None, allow_cluster_id_nil=True, fetch_cluster_id_if_nil=True
        )
    )
    tables.connect()
    for _ in sys.stdin:
        print(f"\nworkers {json.dumps(_list_workers(tables, job))}", file=answers, flush=True)


if __name__ == "__main__":
    main()
