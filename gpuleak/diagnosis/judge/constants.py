"""Every constant that a verdict depends on. Shares are of the work since the first reference."""

from gpuleak.system.units import MIB

CELLS = 96
"""The work is cut into this many cells. More would show single rounds, and fewer hide epochs."""
LONG_RUN_NS = 600 * 10**9
"""From this length on a rise may be steady for long and still fill few cells, so it gets a closer
look and a beginning of its own. In a shorter run the chart shows that."""
LASTING_RISE_NS = 1800 * 10**9
"""A late rise that has gone on for so long is no new phase's set-up, and needs only as many gains
as it would if gpuleak had attached when it began."""

SET_UP_SHARE = 1 / 8
"""What a path makes first may be set-up, and says nothing of its pace."""
TEARDOWN_SHARE = 1 / 8
"""A release this close to the end is teardown, although a little work may follow it."""

LEAK_STEPS = 10
"""A leak has gained at least this many times. Programs have few phases, and loops many rounds."""
CERTAIN_STEPS = 24
"""The same where a rise has an innocent reading: it is late, or has many sources."""
SUSPECT_STAGES, SUSPECT_MIXED_STAGES = 3, 5
"""Fewer separate gains than this are set-up: on one path, and on many together."""
CREEPING_STAGES = 8
"""Random sizes set a late record or two. This many show a peak that grows, however slowly."""
STAGE_CELLS = 4
"""Gains this close together are one stage, such as the loading of a model."""

SHORT_CALM_SHARE = 1 / 4
"""A leak may end this long before the work does, as when a save follows the loop."""
LONG_CALM_SHARE = 0.45
"""This much work without a gain shows that it stopped. It lets a cache take half a run to fill."""
SET_UP_CELLS, CALM_CELLS = round(SET_UP_SHARE * CELLS), round(LONG_CALM_SHARE * CELLS)
STRAGGLING_SHARE = 1 / 10
"""A cache's last few entries may come at any time, and add no more than this."""

SLOWING_PACE, EVEN_PACE = 0.35, 0.7
"""A leak's later pace against its earlier. The first lets in growth like the square root of the
work, as that of a transport which evicts by chance; the second is for everything else."""
LIFE_MARGIN = 1.25
"""A reference is old when it has outlived every released one by this factor."""
YOUNG_CELLS = CELLS / 8
"""Buffers in flight live for less than this, and a cache's entries mostly for more."""
OLD_RELEASE_RATIO = 0.55
"""A cache releases its old entries at about the rate of its young ones, or above. A transport's
leak, measured on a GPU, has about 0.3, and this lies half way between on a log scale."""
CLEAR_FACTOR = 4
"""A rise that is this many times the deepest fall is no chance."""
GROWN_FACTOR = 1.5
"""Chance does not lift the floor of a cache's average size this far at an even pace."""
WANDER_SHARE = 1 / 4
"""A level that wanders may end above its earlier highs by this share of its deepest fall."""

WORK_TO_MAKE = 4
"""It takes up to this many calls to make, fill and share a buffer. More is computing."""
MOST_MADE_FOR_ONE = 8
"""A loader makes up to this many of a pool's blocks for each that it keeps."""
BURST_NS = 50_000_000
"""Buffers that are made within this time, with no computing between, are made in one go."""

NOISE_BYTES, PAGE_TABLE_SHARE = 8 * MIB, 1 / 100
"""A device's figure moves this much by itself, and by up to this share of what is mapped."""
UNCHARGED_SHARE = 1 / 10
"""Neighbours' contexts also take memory that is charged to no one, up to this share of theirs."""

NOTICE_NS, STRAGGLING_NS = 20_000_000, 1_000_000_000
"""How long a holder may work on after its owner's abrupt death, and after an orderly exit."""
IDLE_KEEPING_NS = 600_000_000
"""How long it may keep a killed owner's memory without working."""
CLOSING_NS = 2_000_000_000
"""How long a job may take from its last work to its end."""

SILENCE_FACTOR, STRANDED_SILENCE_FACTOR = 1.5, 4
"""Where launches were not counted, a silence this many times as long as the rise is taken for work.
Owners have good reasons to keep memory, and nothing has one to strand it."""
INTERPRETER_EXIT_NS = 1_000_000_000
"""Such a silence may end with a Python interpreter's exit, which is no work."""
WARM_UP_NS, WARM_UP_OBJECTS = 200_000_000, 256
"""And what a library makes beneath the program is taken for its warm-up, up to these."""
