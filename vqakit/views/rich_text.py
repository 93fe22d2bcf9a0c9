"""A reply's Markdown and formulas as a tree of known tags, from which a page builds its nodes.

A tree is text, or `[tag, attributes, *children]`. Raw HTML, links and images stay text, so nothing in a reply can run
or make the page fetch anything.
"""

import re
from functools import cache
from html import unescape
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

    from markdown_it import MarkdownIt
    from markdown_it.tree import SyntaxTreeNode

Tree: TypeAlias = "str | list[Tree | dict[str, str]]"

_LONGEST_TEXT = 40_000
_LONGEST_FORMULA = 1500
# Characters for private use stand in for the ends of the marked part and for formulas, while Markdown is parsed.
_START, _END, _FORMULA = "\ue000", "\ue001", "\ue002"
_STAND_IN = re.compile(f"({_START}|{_END}|{_FORMULA}\\d+{_FORMULA})")
_INSIDE = rf"(?:(?!\n\n).){{1,{_LONGEST_FORMULA}}}?"
# Pandoc's rule keeps "$5 and $10" text: no space inside either dollar sign, and no digit after the last.
_CODE_OR_FORMULA = re.compile(
    rf"```.*?(?:```|\Z)|`[^`\n]*`|\\\$"
    rf"|\$\$(?P<block>{_INSIDE})\$\$|\\\[(?P<block_2>{_INSIDE})\\\]|\\\((?P<inline>{_INSIDE})\\\)"
    rf"|\$(?P<inline_2>(?!\s)[^$\n]{{1,{_LONGEST_FORMULA}}}(?<!\s))\$(?!\d)"
    rf"|(?P<inline_3>\\boxed\{{(?:[^{{}}\n]|\{{[^{{}}\n]{{0,200}}\}}){{1,200}}\}})",
    re.DOTALL,
)
_MARKDOWN_TAGS = {"p", "ul", "ol", "li", "blockquote", "strong", "em", "s", "table", "thead", "tbody", "tr", "th", "td"}
_MATH_TAGS = {
    "math", "mi", "mn", "mo", "mtext", "mspace", "mrow", "mfrac", "msqrt", "mroot", "mstyle", "mpadded", "mphantom",
    "msub", "msup", "msubsup", "munder", "mover", "munderover", "mtable", "mtr", "mtd", "menclose",
}  # fmt: skip
_MATH_ATTRIBUTES = ("display", "displaystyle", "mathvariant", "stretchy", "fence", "form", "accent", "linethickness")


def rich_text(before: str, marked: str = "", after: str = "") -> list[Tree] | None:
    """The three parts as one text, with the second in `mark` tags. None if it has no formatting, or is very long."""
    from markdown_it.tree import SyntaxTreeNode

    if len(before) + len(marked) + len(after) > _LONGEST_TEXT:
        return None
    before, marked, after = (re.sub(f"[{_START}-{_FORMULA}]", "\ufffd", part) for part in (before, marked, after))
    builder = _Builder()
    text = builder.without_formulas(before + marked + after, len(before), len(before) + len(marked))
    trees = builder.children(SyntaxTreeNode(_markdown().parse(text)))
    return trees if builder.formatted else None


@cache
def _markdown() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    parser = MarkdownIt("js-default", {"html": False, "maxNesting": 20})
    # An indented line of a reply is seldom code, and a line of dashes seldom a heading.
    return parser.disable(["link", "image", "autolink", "reference", "entity", "code", "lheading"])


class _Builder:
    def __init__(self) -> None:
        self.formatted = False
        self._formulas: list[tuple[str, str, bool]] = []
        self._marking = False

    def without_formulas(self, text: str, start: int, end: int) -> str:
        """With stand-ins for the formulas, and round `text[start:end]`, which grows to take in a formula whole."""
        edits = []
        for match in _CODE_OR_FORMULA.finditer(text):
            if kind := match.lastgroup:
                edits.append((match.start(), match.end(), f"{_FORMULA}{len(self._formulas)}{_FORMULA}"))
                self._formulas.append((match[0], match[kind], kind.startswith("block")))
                if start < match.end() and match.start() < end and start < end:
                    start = min(start, match.start())
                    end = max(end, match.end())
        if start < end:
            edits += [(start, start, _START), (end, end, _END)]
        parts = []
        place = 0
        for first, last, stand_in in sorted(edits):
            parts += [text[place:first], stand_in]
            place = last
        return "".join([*parts, text[place:]])

    def children(self, node: "SyntaxTreeNode") -> list[Tree]:
        return [tree for child in node.children for tree in self._trees(child)]

    def _trees(self, node: "SyntaxTreeNode") -> list[Tree]:
        if node.type == "text":
            return self._text(node.content)
        if node.type in ("softbreak", "hardbreak"):
            return [["br", {}]]
        if node.type == "inline" or node.hidden:
            return self.children(node)
        self.formatted |= node.type != "paragraph"
        if node.type in ("fence", "code_inline"):
            return [["pre" if node.type == "fence" else "code", {}, *self._text(node.content)]]
        if node.type == "hr":
            return [["hr", {}]]
        tag = node.tag if node.tag in _MARKDOWN_TAGS else "h5"
        attributes = {"start": str(node.attrs["start"])} if "start" in node.attrs else {}
        return [[tag, attributes, *self.children(node)]]

    def _text(self, text: str) -> list[Tree]:
        trees: list[Tree] = []
        for piece in filter(None, _STAND_IN.split(text)):
            if piece in (_START, _END):
                self._marking = piece == _START
                continue
            tree = self._formula(int(piece[1:-1])) if piece[0] == _FORMULA else piece
            trees.append(["mark", {}, tree] if self._marking else tree)
        return trees

    def _formula(self, number: int) -> Tree:
        from latex2mathml.converter import convert_to_element

        written, latex, is_block = self._formulas[number]
        try:
            tree = _math_tree(convert_to_element(latex, display="block" if is_block else "inline"))
        except Exception:  # the converter has no one error for a formula that it cannot read
            return written
        self.formatted = True
        return tree


def _math_tree(element: "Element") -> Tree:
    tag = element.tag if element.tag in _MATH_TAGS else "mrow"
    attributes = {name: element.attrib[name] for name in _MATH_ATTRIBUTES if name in element.attrib}
    text = [unescape(element.text)] if element.text else []
    return [tag, attributes, *text, *map(_math_tree, element)]
