"""ray_sync.py SCENE: on each Ray node, a trainer hands its weights to a server as IPC handles.

leak      the servers keep every mapping
healthy   they close each one
hidden    healthy on node a, while a task on node b runs where gpuleak cannot follow
detached  leak, and the last rounds are made by detached actors after the driver has gone
driver    no actors: the driver uses the GPU itself
local     leak, on a Ray that the driver starts itself
"""

import ctypes
import os
import sys
import time

import ray

ROUNDS, WEIGHTS_BYTES = 60, 8 << 20
ADDRESS = "192.0.2.1"
HEALTHY = ("healthy", "hidden")


def start_cuda():
    driver, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
    assert driver.cuInit(0) == 0
    assert driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
    assert driver.cuCtxSetCurrent(context) == 0
    return driver


@ray.remote(num_cpus=0)
class Server:
    def __init__(self, keeps):
        self.driver, self.keeps = start_cuda(), keeps

    def load(self, content):
        class Handle(ctypes.Structure):
            _fields_ = (("words", ctypes.c_uint64 * 8),)

        mapping, handle = ctypes.c_uint64(), Handle.from_buffer_copy(content)
        assert self.driver.cuIpcOpenMemHandle_v2(ctypes.byref(mapping), handle, 1) == 0  # open
        if not self.keeps:
            assert self.driver.cuIpcCloseMemHandle(mapping) == 0

    def describe(self):
        parent = open(f"/proc/{os.getppid()}/comm").read().strip()  # noqa: SIM115
        preloads = "libm.so.6" in os.environ["LD_PRELOAD"]
        names = ("OF_THE_DRIVER", "BASH_ENV", "GPULEAK_NO_POOLS")
        return parent, preloads, *map(os.environ.get, names)


@ray.remote(num_cpus=0)
class Trainer:
    def __init__(self):
        self.driver = start_cuda()

    def train(self, server, rounds):
        for _ in range(rounds):
            weights, handle = ctypes.c_uint64(), ctypes.create_string_buffer(64)
            size = ctypes.c_size_t(WEIGHTS_BYTES)
            assert self.driver.cuMemAlloc_v2(ctypes.byref(weights), size) == 0
            assert self.driver.cuIpcGetMemHandle(handle, weights) == 0
            ray.get(server.load.remote(handle.raw))
            assert self.driver.cuMemFree_v2(weights) == 0  # free
            time.sleep(0.005)

    def train_later(self, server, rounds, go):
        os.mkdir(os.path.join(os.path.dirname(go), "begun"))
        while not os.path.exists(go):
            time.sleep(0.01)
        self.train(server, rounds)
        ray.kill(server)
        ray.actor.exit_actor()


@ray.remote(num_cpus=0, resources={"b": 0.01}, runtime_env={"env_vars": {"BASH_ENV": ""}})
def hidden_task():
    pass


def main(scene):
    variables = {"env_vars": {"OF_THE_DRIVER": "kept"}}
    if scene == "local":
        options = {"include_dashboard": False, "object_store_memory": 80 << 20, "num_cpus": 1}
        ray.init(
            "local", resources={"a": 1}, runtime_env=variables, _node_ip_address=ADDRESS, **options
        )
    else:
        ray.init(runtime_env=variables)
    if scene == "driver":
        start_cuda()
        time.sleep(2.5)
        return
    pairs = []
    for node in {"local": "a", "hidden": "a", "detached": "b"}.get(scene, "ab"):
        place = {"resources": {node: 0.01}, "lifetime": "detached" if scene == "detached" else None}
        # As an allocator would be. It replaces any LD_PRELOAD of the job's.
        own = {"env_vars": {"LD_PRELOAD": "libm.so.6"}}
        server = Server.options(name=f"rollout-{node}", runtime_env=own, **place)
        pairs.append((Trainer.options(**place).remote(), server.remote(scene not in HEALTHY)))
    ray.get([trainer.train.remote(server, ROUNDS) for trainer, server in pairs])
    print("servers:", ray.get([server.describe.remote() for _, server in pairs]))
    if scene == "hidden":
        ray.get(hidden_task.remote())
    if scene == "detached":
        for trainer, server in pairs:
            trainer.train_later.remote(server, ROUNDS, os.path.abspath("go"))
        while not os.path.exists("begun"):
            time.sleep(0.01)


main(sys.argv[1])
