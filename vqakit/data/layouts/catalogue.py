"""The list of layouts. A new one is a file in this folder and a line below."""

from vqakit.data.layouts.arrow import SavedDataset
from vqakit.data.layouts.found import Found
from vqakit.data.layouts.h5json_files import H5Json
from vqakit.data.layouts.headerless import AlternatingLines, HeaderlessTable
from vqakit.data.layouts.layout import Layout
from vqakit.data.layouts.mme import MmeText
from vqakit.data.layouts.native import Clevr, Gqa, TextVqa, VizWiz
from vqakit.data.layouts.official import Official
from vqakit.data.layouts.parquet import Parquet
from vqakit.data.layouts.pope import PopeLabels
from vqakit.data.layouts.scienceqa import ScienceQaProblems, ScienceQaResults
from vqakit.data.layouts.table import Table
from vqakit.data.layouts.vlmevalkit import VlmEvalKit
from vqakit.data.layouts.vqa_rad import VqaRad

TABLE = Table()
# The first that recognises a file reads it, so the general ones come last.
LAYOUTS: tuple[Layout, ...] = (
    H5Json(),
    Clevr(),
    Official(),
    TextVqa(),
    Gqa(),
    VqaRad(),
    VizWiz(),
    PopeLabels(),
    MmeText(),
    ScienceQaProblems(),
    ScienceQaResults(),
    VlmEvalKit(),
    Parquet(),
    SavedDataset(),
    TABLE,
    HeaderlessTable(),
    AlternatingLines(),
)


def layout_of(found: Found) -> Layout | None:
    return next((layout for layout in LAYOUTS if layout.recognises(found)), None)
