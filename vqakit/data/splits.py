# MOVED: vqakit.io.splits
from vqakit.io.splits import ALL as ALL
from vqakit.io.splits import SHARD_NUMBER as SHARD_NUMBER
from vqakit.io.splits import SplitError as SplitError
from vqakit.io.splits import choose_split as choose_split
from vqakit.io.splits import named_split as named_split
from vqakit.io.splits import split_in as split_in
from vqakit.io.splits import split_of_file as split_of_file
from vqakit.io.splits import standard_split as standard_split
