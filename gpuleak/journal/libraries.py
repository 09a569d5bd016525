"""What a journal says of each traced library, so that later stages need know no vendor."""

from dataclasses import dataclass, field

from gpuleak.journal.events import OTHER_ERROR, OUT_OF_MEMORY


@dataclass
class Library:
    """One traced library, as hook/core/call_definitions.c describes it."""

    vendor: str = ""
    """Empty unless it is a GPU's runtime."""
    granule_bytes: int = 1
    graph_chunk_bytes: int = 1
    error_classes: dict[tuple[int, str], str] = field(default_factory=dict)
    """By result and action. An empty action stands for all."""
    unlisted_class: str = OTHER_ERROR
    may_keep_exports: bool = False

    def class_of(self, result: int, action: str) -> str:
        classes = self.error_classes
        return classes.get((result, action)) or classes.get((result, ""), self.unlisted_class)


def undescribed_library(name: str) -> Library:
    """Releases before 0.4 traced only CUDA, and their journals describe no library.

    Their other errors get no class, which the diagnosis then finds by the call's name.
    """
    if name not in ("cuda", "gpuleak"):
        return Library(unlisted_class="")
    return Library("nvidia", 2 << 20, 32 << 20, {(2, ""): OUT_OF_MEMORY}, unlisted_class="")
