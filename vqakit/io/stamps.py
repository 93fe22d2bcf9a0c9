# MOVED: vqakit.io.files
from vqakit.io.files import MISSING as MISSING
from vqakit.io.files import content_digest as content_digest
from vqakit.io.files import file_stamp as file_stamp
