"""What release 0.3.0 left when it was killed. Its job had stranded 60 buffers of 8 MiB."""

import subprocess

import pytest
from support.commands import MIB, gpuleak, report_of
from support.recorded import TESTS


@pytest.mark.parametrize("folder", ["before-checkpoint", "after-checkpoint"])
def test_killed_run_of_an_earlier_release_is_recovered(folder):
    archive = TESTS / "traces/journals/killed-0.3.0.tar.xz"
    subprocess.run(["tar", "--no-same-owner", "-xf", archive, folder], check=True)
    done = gpuleak("recover", folder, "-o", "trace.json")
    (finding,) = report_of("trace.json")["findings"]
    assert (done.returncode, finding["verdict"], finding["bytes"]) == (0, "leak", 60 * 8 * MIB)
    assert ("ends where that one last saved" in done.stderr) == (folder == "after-checkpoint")
