# MOVED: vqakit.experiments.align
from vqakit.experiments.align import Placed as Placed
from vqakit.experiments.align import align
from vqakit.experiments.align import answer_codes as answer_codes


def line_up(given, call):
    return align(given, call).runs
