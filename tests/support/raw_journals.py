"""A job's journals as the hook and the sampler left them, kept in an archive."""

import io
import re
import tarfile
from pathlib import Path

from msgspec.structs import replace

from gpuleak.launch.job import Supervisor
from gpuleak.system.journal_folder import JournalFolder
from gpuleak.workflows.reducing.reducer import Reducer
from gpuleak.workflows.run import captured_job
from support.recorded import anonymous

_UUID = re.compile(rb"GPU-[0-9a-f-]{36}")


def record_journals(command, variables, archive):
    """Returns what the job printed. No reducer runs, which would delete what it had read."""
    with Supervisor() as supervisor, open("output", "w+b") as output:
        folder = JournalFolder.create(list(map(str, command)), False, None)
        with captured_job(supervisor, folder, command, variables, output) as job:
            status = supervisor.wait(job)
    folder.write_run(replace(folder.read_run(), exit_status=status, host="gpu-node", boot_id=""))
    with tarfile.open(archive, "w:xz") as packed:
        for path in sorted(each for each in folder.root.rglob("*") if each.is_file()):
            content = path.read_bytes()
            if path.suffix != ".calls" and path.name != "status":
                content = _UUID.sub(lambda m: re.sub(rb"[0-9a-f]", b"0", m[0]), content)
                content = anonymous(content.decode()).encode()
            entry = tarfile.TarInfo(str(path.relative_to(folder.root)))
            entry.size = len(content)
            packed.addfile(entry, io.BytesIO(content))
    folder.remove()
    return Path("output").read_text(errors="replace")


def unpack_journals(archive):
    folder = JournalFolder(Path(f"{archive.name}.unpacked").absolute())
    with tarfile.open(archive) as packed:
        for entry in packed:
            (folder.root / entry.name).parent.mkdir(parents=True, exist_ok=True)
            (folder.root / entry.name).write_bytes(packed.extractfile(entry).read())
    return folder


def replay_journals(archive):
    """The job's binaries are gone, so native frames have modules and offsets, and no names."""
    folder = unpack_journals(archive)
    run = folder.read_run()
    return Reducer.start(folder, run).finish(run)
