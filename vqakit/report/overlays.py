"""Shapes over a report's thumbnails, as SVG. It holds only numbers, and no text of the user's."""

from markupsafe import Markup

from vqakit.plots.outlines import Outline, Window

_BAR_PITCH = 9
_TAG_GAP = 4


def shapes_svg(outlines: list[Outline], size: tuple[int, int], window: Window | None = None) -> Markup:
    """It fills its thumbnail as the image does. `window` is the part that is shown enlarged beside it."""
    width, height = (100 * side / max(size) for side in size)
    marks = []
    if window:
        path = _rectangle(window, width, height)
        marks.append(f'<path class="halo" d="{path}"/><path d="{path}" stroke="#fff"/>')
    for outline in outlines:
        x, y = outline.numbers[0] * width, outline.numbers[1] * height
        dashes = ""
        if len(outline.numbers) == 4:
            path = _rectangle(outline.numbers, width, height)
            dashes = "" if outline.run is None else ' stroke-dasharray="4 3"'
        elif outline.run is None:
            path = f"M{x - 4:.2f} {y:.2f}a4 4 0 1 0 8 0a4 4 0 1 0-8 0"
        else:
            path = f"M{x - 3:.2f} {y - 3:.2f}l6 6m0-6l-6 6"
        marks.append(f'<path class="halo" d="{path}"{dashes}/><path d="{path}" stroke="{outline.colour}"{dashes}/>')
        if outline.tag and outline.is_in_view:
            x, y = outline.tag_centre((_TAG_GAP / width, _TAG_GAP / height))
            marks.append(f'<text x="{x * width:.1f}" y="{y * height:.1f}" fill="{outline.colour}">{outline.tag}</text>')
    # The inner element clips what lies outside the image.
    inner = f'<svg width="{width:.2f}" height="{height:.2f}">{"".join(marks)}</svg>'
    return Markup(f'<svg viewBox="0 0 {width:.2f} {height:.2f}">{inner}</svg>')


def _rectangle(corners: tuple[float, ...], width: float, height: float) -> str:
    left, top, right, bottom = corners
    return f"M{left * width:.2f} {top * height:.2f}H{right * width:.2f}V{bottom * height:.2f}H{left * width:.2f}Z"


def spans_svg(outlines: list[Outline], end: float) -> Markup:
    """A bar for the references and one for each run, on an axis from 0 to `end`."""
    lines: dict[str, str] = {}
    for outline in outlines:
        start, stop = (100 * time / end for time in outline.numbers[:2])
        dashes = "" if outline.run is None else ' stroke-dasharray="5 2"'
        label = "ref." if outline.run is None else outline.tag or "answer"
        bar = f'<path d="M{start:.1f} {_BAR_PITCH / 2}H{stop:.1f}" stroke="{outline.colour}"{dashes}/>'
        lines[label] = lines.get(label, "") + bar
    frame = f'height="{_BAR_PITCH}" viewBox="0 0 100 {_BAR_PITCH}" preserveAspectRatio="none"'
    rows = "".join(f"<small>{label}</small><svg {frame}>{bars}</svg>" for label, bars in lines.items())
    axis = f'<small class="axis"><span>0 s</span><span>{end:g} s</span></small>'
    return Markup(f'<div class="spans">{rows}{axis}</div>')
