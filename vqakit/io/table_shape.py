# MOVED: vqakit.io.records
from vqakit.io.records import HeaderTest as HeaderTest
from vqakit.io.records import TableShape as TableShape
