"""What a redacted trace keeps, and what it must not."""

import io
import shlex

import pytest
from msgspec.structs import replace
from support.recorded import RECORDED

from gpuleak.diagnosis.diagnose import diagnose
from gpuleak.reports.formats import WRITERS
from gpuleak.reports.text import write_text
from gpuleak.trace.model import Frame, Gap
from gpuleak.trace.reader import read_trace
from gpuleak.trace.redaction import redact
from gpuleak.trace.writer import encode_trace

SAMPLE = read_trace(RECORDED / "format-1.json")
"""Its program is stale_import."""


def with_node(trace, **changes):
    return replace(trace, nodes=[replace(trace.nodes[0], **changes)])


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("./app --hf-token=hf_abc --token abc --fp16", "app --hf-token=... --token ... --fp16"),
        ("./app -phunter2 -p1234 -p 1234 -n4 -v", "app -p... -p... -p ... -n4 -v"),
        (
            "./app --token -aB3x --key --Zq9 --auth --fast",
            "app --token ... --key ... --auth --fast",
        ),
        ("./app secret ./secret.py https://u:pw@host/a?k=1", "app ... ... ..."),
        ("./app 60 1e-4 64MiB 0,1 off --lr -0.5", "app 60 1e-4 64MiB 0,1 off --lr -0.5"),
        ("./app 4111111111111111 123456 10.0.0.1 --pin 1234", "app ... ... ... --pin ..."),
        ("./app --password pa=ss QUJDRA== model.lr=0.1", "app --password ... ... model.lr=0.1"),
        ("'/data/my secret/app' --in '/a/my secret/b c'", "app --in ..."),
        ("'./app --token a/secret'", "app"),
        ("env KEY=abc N=4 UCX_TLS=self,sm ./app", "env KEY=... N=4 UCX_TLS=self,sm app"),
        (
            "/opt/bin/mpirun -np 2 -H a,b --mca btl self,smcuda --mca orte_key a-b -x T=abc ./app",
            "mpirun -np 2 -H ... --mca btl self,smcuda --mca orte_key ... -x T=... app",
        ),
        (
            "mpiexec -genv T abc -genv PIN 12 --oversubscribe ./stale_import x",
            "mpiexec -genv T ... -genv PIN ... --oversubscribe stale_import ...",
        ),
        (
            "srun -N2 --mpi=pmix --export=T=abc -A secret ./app",
            "srun -N2 --mpi=pmix --export=T=... -A ... app",
        ),
        ("srun -n4 ./app", "srun -n4 app"),
        ("python -u ./wrapper /a/secret.h5 -m secret", "python -u ... ... -m ..."),
        (
            "python3 -m torch.distributed.run --nnodes 2 --rdzv-endpoint=h:1 a/train.py -m secret",
            "python3 -m torch.distributed.run --nnodes 2 --rdzv-endpoint=... train.py -m ...",
        ),
        (
            "bash -lc 'export T=abc; secret && mpirun -n 2 ./app --key \"a b\"' ./secret",
            "bash -lc 'export T=... ; ... && mpirun -n 2 app --key ...' ...",
        ),
        ("sh -c './app \"secret'", "sh -c ..."),
    ],
)
def test_command_keeps_programs_options_and_only_harmless_values(command, expected):
    assert shlex.join(redact(replace(SAMPLE, command=shlex.split(command))).command) == expected


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("/my secret/app is statically linked.", "app is statically linked."),
        ("Cannot write /a/my secret/b c: disk full.", "Cannot write ...: disk full."),
        ("Left out: my secret/a, b/c.json is cut. Retry.", "Left out: .... Retry."),
        ("Pid 3 recorded nothing: Input/output error.", None),
    ],
)
def test_gap_loses_the_whole_of_a_path_with_spaces(message, expected):
    trace = with_node(replace(SAMPLE, command=["/my secret/app"]), gaps=[Gap("x", message)])
    assert redact(trace).nodes[0].gaps == [Gap("x", expected or message)]


def test_no_format_shows_a_secret_and_the_remedy_keeps_its_launchers_form():
    trace = read_trace(RECORDED / "openmpi4-random.json.gz")
    settings = {"UCX_CUDA_LOG": "/a/xyzzy dir/xyzzy log", "FI_MR_X": "tcp://xyzzy"}
    processes = [replace(e, settings=e.settings | settings) for e in trace.nodes[0].processes]
    trace = with_node(
        replace(
            trace,
            command=[*trace.command, "--hf-token=xyzzy", "/a/xyzzy dir/xyzzy"],
            frames=[*trace.frames, Frame(function="f<(lambda at /a/xyzzy dir/f.cpp:3:1)>")],
        ),
        processes=processes,
        gaps=[Gap("x", "Lost /a/xyzzy dir/xyzzy file.")],
        members=["1", "xyzzy"],
    )
    redacted, output = redact(trace), io.StringIO()
    diagnosis = diagnose(redacted)
    for write in WRITERS.values():
        write(diagnosis, output)
    write_text(diagnosis, output, True)
    assert (output.getvalue() + encode_trace(redacted).decode()).count("xyzzy") == 0
    assert "--mca btl self,smcuda" in shlex.join(diagnosis.command)
    assert redacted.nodes[0].members[0] == "1"
    before, after = diagnose(trace).findings[0], diagnosis.findings[0]
    assert (after.id, after.remedies) == (before.id, before.remedies)
    assert after.remedies[0].setting.startswith("--mca ")


def test_interpreter_in_a_scratch_folder_keeps_its_name():
    paths = ("/scratch/python3.13/bin/python3.13", "/scratch/pythonista/pythonista.so")
    modules = [replace(SAMPLE.modules[0], path=each) for each in paths]
    redacted = redact(replace(SAMPLE, modules=modules))
    assert [each.path for each in redacted.modules] == ["python3.13", "user.so"]
