"""The samplers for AMD and Intel, on trees laid out as the kernel's documentation has them."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from support.commands import MIB
from support.running import standin_environment

from gpuleak.sampler import amdgpu
from gpuleak.sampler.drm_clients import DrmClients
from gpuleak.sampler.source import SourceUnavailable

ROOT = Path("root")
FIRST, SECOND = "0000:c1:00.0", "0001:05:00.0"
HOSTS_NAMESPACE = 4026531836


def write(path, text):
    (ROOT / path).parent.mkdir(parents=True, exist_ok=True)
    (ROOT / path).write_text(f"{text}\n")


def open_file(pid, number, target, **fields):
    lines = (f"drm-{name.replace('_', '-')}:\t{value}" for name, value in fields.items())
    write(f"proc/{pid}/fdinfo/{number}", "\n".join(["pos:\t0", "flags:\t02100002", *lines]))
    (ROOT / f"proc/{pid}/fd").mkdir(exist_ok=True)
    (ROOT / f"proc/{pid}/fd/{number}").symlink_to(target)


def client(pid, number, client_id, pdev=FIRST, **figures):
    open_file(pid, number, "/dev/dri/renderD128", client_id=client_id, pdev=pdev, **figures)


def kfd_node(number, gpu_id, location_id, domain=0):
    folder = f"sys/class/kfd/kfd/topology/nodes/{number}"
    write(f"{folder}/gpu_id", gpu_id)
    write(f"{folder}/properties", f"simd_count 440\nlocation_id {location_id}\ndomain {domain}")


@pytest.fixture
def amd(monkeypatch):
    """A CPU, a GPU in two partitions, one in another PCI domain, and one that a cgroup hides."""
    monkeypatch.setattr(amdgpu.procfs, "pid_namespace", lambda: HOSTS_NAMESPACE)
    kfd_node(0, 0, 0)
    kfd_node(2, 1111, 0xC100)
    kfd_node(3, 2222, 0xC101)
    kfd_node(10, 3333, 0x0500, domain=1)
    (ROOT / "sys/class/kfd/kfd/topology/nodes/11").mkdir()
    for address, used_bytes in ((FIRST, 700 * MIB), (SECOND, 11 * MIB)):
        write(f"sys/bus/pci/devices/{address}/mem_info_vram_total", 65520 * MIB)
        write(f"sys/bus/pci/devices/{address}/mem_info_vram_used", used_bytes)
    write(f"sys/bus/pci/devices/{FIRST}/product_name", "Instinct MI250X")
    write("sys/module/amdgpu/version", "6.10.5")
    for pid, sizes in {40: (100, 20, 0), 41: (4, 0, 0), 42: (0, 0, 8)}.items():
        for gpu_id, megabytes in zip((1111, 2222, 3333), sizes, strict=True):
            write(f"sys/class/kfd/kfd/proc/{pid}/vram_{gpu_id}", megabytes * MIB)
    # It has imported what its owner freed, which KFD no longer counts.
    client(41, 5, 7, memory_vram="512000 KiB", memory_gtt="2048 KiB", total_vram="900 MiB")
    return lambda: amdgpu.Amdgpu(ROOT)


def test_amd_devices_go_by_pci_address_and_partitions_are_one(amd):
    source = amd()
    assert [(e.uuid, e.name, e.total_bytes, e.vendor, e.number) for e in source.gpus] == [
        (FIRST, "Instinct MI250X", 65520 * MIB, "amd", 0),
        (SECOND, "AMD GPU", 65520 * MIB, "amd", 1),
    ]
    assert source.driver_version == "6.10.5"
    reading = source.read(FIRST, with_processes=True)
    assert (reading.used_bytes, reading.bytes_by_pid) == (700 * MIB, {40: 120 * MIB, 41: 500 * MIB})
    assert source.read(SECOND, with_processes=False).bytes_by_pid is None
    assert source.pids_on(SECOND) == {42}


def test_kfds_pids_are_not_taken_for_a_containers(amd, monkeypatch):
    monkeypatch.setattr(amdgpu.procfs, "pid_namespace", lambda: HOSTS_NAMESPACE + 500)
    assert amd().read(FIRST, with_processes=True).bytes_by_pid == {41: 500 * MIB}


def test_count_that_went_below_zero_is_left_out(amd):
    write("sys/class/kfd/kfd/proc/42/vram_3333", 2**64 - 4096)
    assert amd().read(SECOND, with_processes=True).bytes_by_pid == {}


def test_file_that_stops_answering_is_named(amd):
    source = amd()
    (ROOT / f"sys/bus/pci/devices/{FIRST}/mem_info_vram_used").unlink()
    with pytest.raises(SourceUnavailable, match="mem_info_vram_used cannot be read"):
        source.read(FIRST, with_processes=False)


def test_machine_without_amdgpu_says_where_it_looked():
    with pytest.raises(SourceUnavailable, match="sys/class/kfd/kfd shows no GPU"):
        amdgpu.Amdgpu(ROOT)


@pytest.mark.parametrize(
    ("figures", "size_bytes"),
    [
        ({"total_system": "4 MiB", "total_vram0": "24 MiB", "total_vram1": "2048 KiB"}, 26 * MIB),
        ({"total_vram0": "1 GiB", "shared_vram0": "512 MiB", "resident_vram0": "1 GiB"}, 1 << 30),
        ({"total_system0": "8 MiB", "total_local0": 4096, "total_cycles_rcs": 99}, 4096),
        ({"total_gtt": "4 MiB", "engine_render": "5 ns"}, None),
    ],
    ids=["xe with two tiles", "shared is part of total", "i915", "no device memory"],
)
def test_regions_and_units_of_fdinfo(figures, size_bytes):
    client(7, 3, 1, **figures)
    assert DrmClients(ROOT / "proc").charges(FIRST).get(7) == size_bytes


def test_client_counts_once_however_many_descriptors_it_has():
    for pid, number in ((7, 3), (7, 4), (9, 3)):
        client(pid, number, 1, total_vram0="8 MiB")
    client(7, 5, 2, total_vram0="1 MiB")
    client(7, 6, 3, pdev=SECOND, total_vram0="64 MiB")
    open_file(7, 8, "/tmp/notes", client_id=4, pdev=FIRST, total_vram0="64 MiB")
    write("proc/meminfo", "")
    assert DrmClients(ROOT / "proc").charges(FIRST) == {7: 9 * MIB}


def test_processes_that_come_and_go_are_followed():
    client(7, 3, 1, total_vram0="8 MiB")
    clients = DrmClients(ROOT / "proc")
    assert clients.charges(FIRST) == {7: 8 * MIB}
    (ROOT / "proc/7").rename(ROOT / "proc/8")
    client(8, 4, 2, total_vram0="1 MiB")
    assert clients.charges(FIRST) == {8: 9 * MIB}


def test_intel_has_the_device_from_sysman_and_its_processes_from_fdinfo():
    client(7, 3, 1, pdev="0000:43:00.0", total_vram0="8 MiB")
    # In a process of its own, which the stand-in stays loaded in.
    script = (
        "import pathlib; from gpuleak.sampler.sysman import Sysman\n"
        "source = Sysman(pathlib.Path('root/proc')); source.driver_version = '25.35'\n"
        "for gpu in source.gpus:\n"
        "    reading = source.read(gpu.uuid, True)\n"
        "    print(gpu.uuid, gpu.total_bytes >> 20, reading.used_bytes >> 20, reading.bytes_by_pid)"
    )
    environment = standin_environment(os.environ, "intel")
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert printed.splitlines() == [
        "0000:03:00.0 81932 12 {}",
        "0000:43:00.0 81932 12 {7: 8388608}",
    ]
