"""Files of every format version that lpmdp has written, which every later version must open."""

from pathlib import Path

STORED = Path(__file__).parent / "stored"
