"""Shapes over a report's thumbnails, as SVG. It holds only numbers, and no text of the user's."""

from markupsafe import Markup

from vqakit.plots.outlines import Outline

_BAR_PITCH = 9


def shapes_svg(outlines: list[Outline], size: tuple[int, int]) -> Markup:
    """It fills its thumbnail as the image does."""
    width, height = (100 * side / max(size) for side in size)
    marks = []
    for outline in outlines:
        x, y = outline.numbers[0] * width, outline.numbers[1] * height
        dashes = ""
        if len(outline.numbers) == 4:
            path = f"M{x:.2f} {y:.2f}H{outline.numbers[2] * width:.2f}V{outline.numbers[3] * height:.2f}H{x:.2f}Z"
            dashes = "" if outline.run is None else ' stroke-dasharray="4 3"'
        elif outline.run is None:
            path = f"M{x - 4:.2f} {y:.2f}a4 4 0 1 0 8 0a4 4 0 1 0-8 0"
        else:
            path = f"M{x - 3:.2f} {y - 3:.2f}l6 6m0-6l-6 6"
        marks.append(f'<path class="halo" d="{path}"{dashes}/><path d="{path}" stroke="{outline.colour}"{dashes}/>')
        if outline.tag:
            marks.append(
                f'<text x="{max(x - 5, 1):.1f}" y="{max(y - 1, 7):.1f}" fill="{outline.colour}">{outline.tag}</text>'
            )
    # The inner element clips what lies outside the image.
    inner = f'<svg width="{width:.2f}" height="{height:.2f}">{"".join(marks)}</svg>'
    return Markup(f'<svg viewBox="0 0 {width:.2f} {height:.2f}">{inner}</svg>')


def spans_svg(outlines: list[Outline]) -> Markup:
    """A bar for the references and one for each run, from the start of the clip to the last time that is named."""
    end = max((outline.numbers[1] for outline in outlines), default=0) or 1
    lines = list(dict.fromkeys(outline.run for outline in outlines))
    marks = []
    for outline in outlines:
        start, stop = (100 * time / end for time in outline.numbers[:2])
        dashes = "" if outline.run is None else ' stroke-dasharray="5 2"'
        y = _BAR_PITCH * (lines.index(outline.run) + 0.5)
        marks.append(f'<path d="M{start:.1f} {y}H{stop:.1f}" stroke="{outline.colour}"{dashes}/>')
    height = _BAR_PITCH * len(lines)
    frame = f'height="{height}" viewBox="0 0 100 {height}" preserveAspectRatio="none"'
    return Markup(f'<svg class="spans" {frame}>{"".join(marks)}</svg>')
