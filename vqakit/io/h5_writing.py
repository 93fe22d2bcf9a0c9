# MOVED: vqakit.io.h5_files
from vqakit.io.h5_files import reserve_array as reserve_array
from vqakit.io.h5_files import writing_h5 as writing_h5
