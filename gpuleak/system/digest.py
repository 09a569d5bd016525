"""Short names that every process derives alike, for jobs and their folders."""

import hashlib
import os


def digest(*parts: str) -> str:
    return hashlib.sha256(os.fsencode("\0".join(parts))).hexdigest()[:16]
