# MOVED: vqakit.io.files
from vqakit.io.files import GIB as GIB
from vqakit.io.files import MAX_ANSWER_CHARACTERS as MAX_ANSWER_CHARACTERS
from vqakit.io.files import MAX_FILE_BYTES as MAX_FILE_BYTES
from vqakit.io.files import MAX_IMAGE_PIXELS as MAX_IMAGE_PIXELS
from vqakit.io.files import MAX_ROWS as MAX_ROWS
from vqakit.io.files import MAX_TITLE_ROWS as MAX_TITLE_ROWS
from vqakit.io.files import MAX_UNPACKED_BYTES as MAX_UNPACKED_BYTES
