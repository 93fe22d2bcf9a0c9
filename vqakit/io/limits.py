"""Sizes past which input is refused. docs/stored-formats.md states them for users."""

GIB = 2**30

MAX_FILE_BYTES = 4 * GIB
MAX_UNPACKED_BYTES = 1 * GIB
MAX_ROWS = 20_000_000
MAX_IMAGE_PIXELS = 120_000_000
MAX_ANSWER_CHARACTERS = 1_000_000
MAX_TITLE_ROWS = 50
