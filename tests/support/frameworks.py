"""The Python that has the frameworks, and what its programs need in order to run without a GPU."""

import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from support.cuda_libraries import build_cuda_libraries


class Frameworks(NamedTuple):
    python: str
    site_packages: Path
    environment: dict

    @property
    def torch_release(self):
        (metadata,) = self.site_packages.glob("torch-*.dist-info")
        return tuple(map(int, metadata.name.removeprefix("torch-").split(".")[:2]))

    def require(self, *packages):
        for name in packages:
            if not (self.site_packages / name).exists():
                pytest.skip(f"{name} is not installed for {self.python}")


def find_frameworks(on_gpu, folder):
    python = sys.executable if on_gpu else os.environ.get("GPULEAK_TEST_FRAMEWORKS")
    if not python:
        pytest.skip("GPULEAK_TEST_FRAMEWORKS names no Python with PyTorch's CUDA build")
    script = "import sysconfig; print(sysconfig.get_path('platlib'), end='')"
    site_packages = Path(subprocess.check_output([python, "-c", script], text=True))
    environment = {"CUDA_VISIBLE_DEVICES": "0", "HF_HUB_OFFLINE": "1"}
    if on_gpu:
        # Programs fork after their imports, and several may share the GPU.
        environment |= {
            "PYTORCH_NVML_BASED_CUDA_CHECK": "1",
            "XLA_PYTHON_CLIENT_MEM_FRACTION": "0.1",
        }
    else:
        build_cuda_libraries(site_packages, folder)
        environment |= {
            "LD_LIBRARY_PATH": str(folder),
            "DISABLE_ADDMM_CUDA_LT": "1",
            "COMPILE_BACKEND": "aot_eager",
            "OMP_NUM_THREADS": "1",
            "OPENBLAS_NUM_THREADS": "1",
            "PYTHONDONTWRITEBYTECODE": "",
        }
    return Frameworks(python, site_packages, environment)
