# MOVED: vqakit.models.loading
from vqakit.models.loading import import_callable as import_callable
