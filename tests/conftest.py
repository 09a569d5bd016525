import functools
from pathlib import Path

import pytest
from hypothesis import settings
from support.commands import Traced, gpuleak, report_of
from support.frameworks import find_frameworks
from support.ports import PortedPrograms
from support.programs import Programs
from support.recorded import keep_anonymous

pytest.register_assert_rewrite("support.cases")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--gpu", action="store_true", help="use the real driver, not the stand-in")
    parser.addoption("--keep-traces", type=Path, help="save the real-GPU traces in this folder")


def pytest_configure(config):
    config.addinivalue_line("markers", "any_driver: runs on the real driver under --gpu")
    config.addinivalue_line("markers", "standin_only: needs what only the stand-in offers")
    config.addinivalue_line("markers", "also_on(*vendors): runs on those stand-ins too")
    config.addinivalue_line("markers", "long: those of the slow ones that CI has no time for")
    config.addinivalue_line("markers", "vendors: AMD and Intel, which `-m vendors` runs")
    config.addinivalue_line(
        "markers", "slow: real launchers and drivers, the browser, and long runs"
    )


def pytest_generate_tests(metafunc):
    if any(metafunc.definition.iter_markers("also_on")):
        others = (pytest.param(each, marks=pytest.mark.vendors) for each in ("amd", "intel"))
        metafunc.parametrize("vendor", ["nvidia", *others])


def pytest_collection_modifyitems(items):
    """Drops the pairs of a case and a vendor that has no counterpart of it."""

    def has_counterpart(item):
        marker = item.get_closest_marker("also_on")
        # A parameter's own marker is the last of the item's.
        marker = next((e for e in reversed(item.own_markers) if e.name == "also_on"), marker)
        return not marker or item.callspec.params["vendor"] in ("nvidia", *marker.args)

    items[:] = filter(has_counterpart, items)


@pytest.fixture
def vendor():
    return "nvidia"


@pytest.fixture(scope="session")
def on_gpu(request):
    return request.config.getoption("--gpu")


@pytest.fixture(autouse=True)
def private_folders(tmp_path, monkeypatch):
    """Each test works in its own folder, and its journals go there too."""
    (tmp_path / "journals").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "journals"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def programs(tmp_path_factory):
    return Programs(tmp_path_factory.mktemp("programs"))


@pytest.fixture(scope="session")
def frameworks(on_gpu, tmp_path_factory):
    return find_frameworks(on_gpu, tmp_path_factory.mktemp("cuda"))


@pytest.fixture
def trace(request, on_gpu, tmp_path, vendor):
    """Runs a command under `gpuleak run`."""
    is_real = on_gpu and not request.node.get_closest_marker("standin_only")

    def run(*command, status=0, flags=(), **options):
        path = tmp_path / "trace.json"
        driver = [] if is_real else ["--simulate"]
        driver = driver if vendor == "nvidia" else ["--simulate-vendor", vendor]
        done = gpuleak("run", "-o", path, *driver, *flags, "--", *command, **options)
        assert done.returncode == status, done.stderr
        return Traced(done, path, report_of(path))

    return run


@pytest.fixture(scope="session")
def ported_programs(tmp_path_factory):
    return functools.cache(lambda vendor: PortedPrograms(tmp_path_factory.mktemp(vendor), vendor))


@pytest.fixture
def vendors_programs(programs, ported_programs, vendor):
    """Builds for the test's vendor."""
    return programs if vendor == "nvidia" else ported_programs(vendor)


@pytest.fixture
def case(vendors_programs, trace):
    """Traces a program from tests/programs/cases."""
    return lambda name, *arguments: trace(vendors_programs.build(f"cases/{name}"), *arguments)


@pytest.fixture(autouse=True)
def keep_trace(request, on_gpu, tmp_path):
    """Under --keep-traces, whatever trace a test made on the GPU."""
    yield
    folder, path = request.config.getoption("--keep-traces"), tmp_path / "trace.json"
    if on_gpu and folder and path.exists():
        keep_anonymous(path, folder / f"{request.node.name}.json.gz")


@pytest.fixture
def without_timed_checkpoints(monkeypatch):
    """For reducers that share a folder, since one's checkpoint deletes what another has to read."""
    monkeypatch.setattr("gpuleak.workflows.reducing.reducer._SAVING_S", float("inf"))
