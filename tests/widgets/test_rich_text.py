import pytest
from hypothesis import given
from hypothesis import strategies as st

from vqakit.views.rich_text import rich_text


def nodes(trees):
    for tree in trees:
        if not isinstance(tree, str):
            yield tree
            yield from nodes(tree[2:])


def text_of(trees):
    return "".join(tree if isinstance(tree, str) else text_of(tree[2:]) for tree in trees)


def test_markdown_and_formulas_become_tags_and_the_part_that_was_read_is_marked():
    trees = rich_text("1. Let $x_1 * y_1$ be\n2. \\[\\frac{1}{2}\\]\n\n**Answer: ", "B", "**")
    tags = [node[0] for node in nodes(trees)]
    assert {"ol", "msub", "mfrac", "strong"} <= set(tags)
    assert "em" not in tags
    assert [text_of([node]) for node in nodes(trees) if node[0] == "mark"] == ["B"]


def test_an_answer_that_was_read_from_a_formula_marks_all_of_it():
    (mark,) = (node for node in nodes(rich_text("So $\\boxed{", "12", "}$.")) if node[0] == "mark")
    assert (mark[2][0], text_of([mark])) == ("math", "12")


@pytest.mark.parametrize(
    "text", ["It costs $5 and $10.", "snake_case_name", "<b>x</b> ![a](b.png) [c](d)", r"$\left($"]
)
def test_what_is_no_formatting_stays_as_it_is(text):
    assert text_of(rich_text(f"**A** {text}")) == f"A {text}"


PIECES = [
    "<img src=x>",
    "![a](x.png)",
    "[a](x)",
    "<a:b>",
    "$",
    "$$",
    "`",
    "```",
    "**",
    "\n",
    "\n\n",
    "|",
    "- ",
    "{",
    "}",
]
PIECES += [r"\href{x}{a}", r"\color{red}", r"\style{background:url(x)}{a}", r"\frac", "\ue002", "0", "a", " "]


@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=8).map("".join), min_size=3, max_size=3))
def test_no_reply_gives_a_node_that_fetches_or_runs_anything(parts):
    for tag, attributes, *_ in nodes(rich_text(*parts) or []):
        assert tag not in ("a", "img", "script", "style", "mglyph", "iframe")
        assert not {"href", "src", "style"} & attributes.keys()
