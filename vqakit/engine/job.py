# MOVED: vqakit.engine.validate
from vqakit.engine.validate import Job as Job
