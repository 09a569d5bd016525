"""A copy of a trace without host names, user names and paths."""

import getpass
import re
from contextlib import suppress

from msgspec.structs import replace

from gpuleak.trace.model import Node, Trace

# What tells a library's file from the user's own has to stay.
_TELLING = re.compile(
    r".*(/(?:site|dist)-packages/|/lib(?:64)?/python3\.\d+t?/|/include/c\+\+/)(.*)", re.S
)
_HOME = re.compile(r"/(?:home\d*|[uU]sers?|u|scratch|pytest-of)[/-]([\w.-]+)")
_PATH = re.compile(r"""(?:[^\s=:,'"/]*/)+(?=[^\s/]|$|\s)""")
_HOST_OPTIONS = (
    "-H",
    "-host",
    "--host",
    "-hosts",
    "--hosts",
    "-w",
    "--nodelist",
    "--master_addr",
    "--master-addr",
    "--rdzv_endpoint",
    "--rdzv-endpoint",
)


class _Redactor:
    def __init__(self, trace: Trace) -> None:
        paths = [each.path for each in trace.modules] + [each.file or "" for each in trace.frames]
        users = {match[1] for path in (*paths, *trace.command) for match in _HOME.finditer(path)}
        with suppress(OSError, KeyError):
            users.add(getpass.getuser())
        self._names = dict.fromkeys(users, "user")
        for number, node in enumerate(trace.nodes, 1):
            self._names |= dict.fromkeys((node.host, node.host.partition(".")[0]), f"node{number}")
        choices = "|".join(map(re.escape, sorted(filter(None, self._names), key=len, reverse=True)))
        self._pattern = re.compile(rf"(?<![A-Za-z0-9])(?:{choices or '(?!)'})(?![A-Za-z0-9])")

    def words(self, text: str) -> str:
        return self._pattern.sub(lambda match: self._names[match[0]], text)

    def text(self, text: str) -> str:
        return self.words(_PATH.sub("", text))

    def path(self, path: str) -> str:
        if path.startswith("/usr/include/"):
            return path
        if match := _TELLING.fullmatch(path):
            return f"/...{match[1]}{match[2]}"
        return "/torchinductor_/" * ("/torchinductor_" in path) + self.words(
            path.rpartition("/")[2]
        )

    def command(self, words: list[str]) -> list[str]:
        redacted = []
        for before, word in zip(["", *words], words, strict=False):
            option, equals, _ = word.partition("=")
            if before in _HOST_OPTIONS:
                word = "HOSTS"
            elif equals and option in _HOST_OPTIONS:
                word = f"{option}=HOSTS"
            redacted.append(
                self.path(word) if word.startswith("/") and ":" not in word else self.text(word)
            )
        return redacted

    def node(self, node: Node, number: int) -> Node:
        uuids = {each.uuid: f"GPU-{number}-{at}" for at, each in enumerate(node.devices)}
        processes = [
            replace(
                each,
                program=self.path(each.program),
                settings={
                    name: "..." if "GPU-" in value else self.text(value)
                    for name, value in each.settings.items()
                },
            )
            for each in node.processes
        ]
        return replace(
            node,
            host=f"node{number}",
            boot_id="",
            processes=processes,
            devices=[replace(each, uuid=uuids[each.uuid]) for each in node.devices],
            holdings=[
                replace(each, state=self.text(each.state)) if each.kind == "mark" else each
                for each in node.holdings
            ],
            gaps=[replace(each, message=self.text(each.message)) for each in node.gaps],
        )


def redact(trace: Trace) -> Trace:
    """Source lines go too, since they may hold anything. Function names stay."""
    redactor = _Redactor(trace)
    return replace(
        trace,
        command=redactor.command(trace.command),
        modules=[replace(each, path=redactor.path(each.path)) for each in trace.modules],
        frames=[
            replace(each, file=each.file and redactor.path(each.file), source=None)
            for each in trace.frames
        ],
        nodes=[redactor.node(node, number) for number, node in enumerate(trace.nodes, 1)],
    )
