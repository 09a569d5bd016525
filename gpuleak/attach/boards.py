"""Boards for reclaiming in processes that cannot reach the journal folder."""

import os
import threading
from pathlib import Path

from gpuleak.attach.targets import Target
from gpuleak.system.journal_folder import JournalFolder
from gpuleak.system.reclaim_board import BOARD_NAME


class PrivateBoards:
    """One board for the processes of each user in each container, linked into their folders."""

    def __init__(self, folder: JournalFolder) -> None:
        # Read before any process has written to it.
        self._content = (folder.processes / BOARD_NAME).read_bytes()
        self._descriptors: dict[tuple[str, int], int] = {}
        self._lock = threading.Lock()

    def put_into(self, private_folder: Path, target: Target) -> None:
        """Call it before the folder is the target's, who could otherwise redirect the name."""
        key = (os.readlink(f"/proc/{target.pid}/ns/mnt"), target.uid)
        path = private_folder / BOARD_NAME
        with self._lock:
            if key in self._descriptors:
                # Only with a folder's descriptor does Python follow the link in /proc.
                source = self._descriptors[key]
                os.link(f"/proc/self/fd/{source}", path, src_dir_fd=source)
                return
            with open(path, "xb") as board:
                board.write(self._content)
                os.fchmod(board.fileno(), 0o600)
                os.fchown(board.fileno(), target.uid, -1)
                self._descriptors[key] = os.dup(board.fileno())

    def close(self) -> None:
        for descriptor in self._descriptors.values():
            os.close(descriptor)
