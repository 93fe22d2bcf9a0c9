# MOVED: vqakit.runs.store.header
from vqakit.runs.store.header import FORMAT_VERSION as FORMAT_VERSION
from vqakit.runs.store.header import refuse_newer as refuse_newer
