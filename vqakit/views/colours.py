# MOVED: vqakit.views.charts
from vqakit.views.charts import colouring_of as colouring_of
