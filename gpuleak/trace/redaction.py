"""A copy of a trace without host names, user names, paths and arguments' values."""

import getpass
import re
from contextlib import suppress

from msgspec.structs import replace

from gpuleak.trace.command_redaction import HIDDEN, CommandRedactor, setting_value
from gpuleak.trace.model import Frame, Holding, Node, Trace

# What tells a library's file from the user's own has to stay.
_LIBRARY_FOLDER = re.compile(
    r".*(/(?:site|dist)-packages/|/lib(?:64)?/python3\.\d+t?/|/include/c\+\+/)(.*)", re.S
)
# A folder such as /scratch/python3.13 is no user's, and the interpreter is known by that name.
_HOME = re.compile(r"/(?:home\d*|[uU]sers?|u|scratch|pytest-of)[/-](?!python[\d.]*t?/)([\w.-]+)")
_CLAUSE_END = re.compile(r"[.,:;](?= |$)| \(|\)(?=[.,:; ]|$)|$")
_SLASH = re.compile(r"(?<!\bInput)/")
_DICTIONARY_KEY = re.compile(r"\['.*'\]")
# Clang names a lambda or an unnamed type after its file.
_FOLDER_IN_NAME = re.compile(r"(?<= at )[^<>]*?/(?=[^/]*:\d)")


class _Redactor:
    """Redacts the parts of one trace, giving each host the same new name throughout."""

    def __init__(self, trace: Trace) -> None:
        paths = [each.path for each in trace.modules] + [each.file or "" for each in trace.frames]
        self._command = trace.command
        users = {match[1] for path in (*paths, *trace.command) for match in _HOME.finditer(path)}
        with suppress(OSError, KeyError):
            users.add(getpass.getuser())
        self._names = dict.fromkeys(users, "user")
        for number, node in enumerate(trace.nodes, 1):
            self._names |= dict.fromkeys((node.host, node.host.partition(".")[0]), f"node{number}")
        choices = "|".join(map(re.escape, sorted(filter(None, self._names), key=len, reverse=True)))
        self._pattern = re.compile(rf"(?<![A-Za-z0-9])(?:{choices or '(?!)'})(?![A-Za-z0-9])")

    def words(self, text: str) -> str:
        """Replaces host and user names."""
        return self._pattern.sub(lambda match: self._names[match[0]], text)

    def text(self, text: str) -> str:
        """Redacts a sentence.

        Paths may have spaces, so all goes from the first to the end of the last's clause.
        """
        for word in self._command:
            # Such a message is about a program, and its name is worth keeping.
            if "/" in word and text.startswith(f"{word} is "):
                text = word.rpartition("/")[2] + text.removeprefix(word)
        slashes = [each.start() for each in _SLASH.finditer(text)]
        if not slashes:
            return self.words(text)
        head = text[: slashes[0]]
        # A relative path may start at any word.
        if not head.endswith((" ", "`", "(")):
            head = "".join(head.rpartition(": ")[:2])
        end = _CLAUSE_END.search(text, slashes[-1])
        return self.words(head + HIDDEN + text[end.start() if end else len(text) :])

    def mark(self, name: str) -> str:
        """Redacts a mark's name. A name such as train/step is no path."""
        is_grouped = re.fullmatch(r"\w+/\w+( end)?", name)
        return self.words(name.partition("/")[2]) if is_grouped else self.text(name)

    def path(self, path: str) -> str:
        """Drops a path's folders, but for those that tell a library's file from the user's."""
        if path.startswith("/usr/include/"):
            return path
        if match := _LIBRARY_FOLDER.fullmatch(path):
            return f"/...{match[1]}{match[2]}"
        return "/torchinductor_/" * ("/torchinductor_" in path) + self.words(
            path.rpartition("/")[2]
        )

    def frame(self, frame: Frame) -> Frame:
        function = frame.function and _FOLDER_IN_NAME.sub("", frame.function)
        file = frame.file and self.path(frame.file)
        return replace(frame, function=function, file=file, source=None)

    def command(self, trace: Trace) -> list[str]:
        processes = [each for node in trace.nodes for each in node.processes]
        paths = [each.program for each in processes] + [each.path for each in trace.modules]
        paths += (each.file for each in trace.frames if each.file and each.offset is None)
        programs = {each.rpartition("/")[2] for each in paths}
        settings = {name for each in processes for name in each.settings}
        return list(CommandRedactor(programs, settings, self.words).redact(trace.command))

    def holding(self, holding: Holding) -> Holding:
        if holding.kind == "mark":
            return replace(holding, state=self.mark(holding.state))
        if keeper := holding.keeper:
            steps = [self.words(_DICTIONARY_KEY.sub(f"[{HIDDEN}]", each)) for each in keeper.steps]
            return replace(holding, keeper=replace(keeper, steps=steps))
        return holding

    def node(self, node: Node, number: int) -> Node:
        uuids = {each.uuid: f"GPU-{number}-{at}" for at, each in enumerate(node.devices)}
        processes = [
            replace(
                each,
                program=self.path(each.program),
                name=None,
                settings={
                    name: self.words(setting_value(value)) for name, value in each.settings.items()
                },
            )
            for each in node.processes
        ]
        return replace(
            node,
            host=f"node{number}",
            boot_id="",
            reclaim_from=node.reclaim_from and list(map(self.words, node.reclaim_from)),
            processes=processes,
            devices=[replace(each, uuid=uuids[each.uuid]) for each in node.devices],
            holdings=list(map(self.holding, node.holdings)),
            gaps=[replace(each, message=self.text(each.message)) for each in node.gaps],
            # One that is no rank is a digest of a host name, which can be guessed.
            members=[
                each if each.isdecimal() and len(each) < 8 else f"node{number}-{at}"
                for at, each in enumerate(node.members)
            ],
        )


def redact(trace: Trace) -> Trace:
    """Returns the redacted copy of a trace.

    Source lines go too, since they may hold anything. Function names stay.
    """
    trace = replace(trace, nodes=list(trace.nodes))
    redactor = _Redactor(trace)
    return replace(
        trace,
        command=redactor.command(trace),
        modules=[replace(each, path=redactor.path(each.path)) for each in trace.modules],
        frames=list(map(redactor.frame, trace.frames)),
        nodes=[redactor.node(node, number) for number, node in enumerate(trace.nodes, 1)],
    )
