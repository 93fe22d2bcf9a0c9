"""The `maths` protocol's equality, on pairs whose verdict a teacher would give, and on replies made to harm it."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import vqakit as vk
from vqakit.scoring.formulas import same_formula


def pairs(text):
    return [tuple(side.strip() for side in line.split(" ~ ")) for line in text.strip().splitlines()]


EQUAL = pairs(r"""
\frac12 ~ 0.5
\dfrac{360}7 ~ 360/7
\frac{16}{7} ~ $\boxed{\frac{16}{7}}$
32/14 ~ $\boxed{\frac{16}{7}}$
2\frac{1}{2} ~ 2.5
1 1/2 ~ 1½
0.33 ~ \frac13
0.0033 ~ 1/300
3.14 ~ \pi
4.0 ~ 4
1,000 ~ 10^3
1\,000 ~ 1000
1e-3 ~ 0.001
1.5 \times 10^{-3} ~ 0.0015
\sqrt{8} ~ 2\sqrt2
sqrt(12) ~ 2√3
\frac{1}{\sqrt{3}} ~ \frac{\sqrt3}{3}
\sqrt[3]{-8} ~ -2
-2^2 ~ -4
45^2 ~ 45²
5! ~ \binom{10}{3}
2 \cdot 2^{2022} ~ 2^{2023}
\frac{1}{3} - \frac{1}{3^{1009}} ~ \frac{3^{1008}-1}{3^{1009}}
\frac{343}{692224} ~ \frac{7^3}{2^{12} 13^2}
\sin 30^\circ ~ \frac12
\cos\frac{\pi}{2} ~ 0
\log_2 8 ~ \ln e^3
\pi - \arctan(1/d) ~ $\pi-\tan ^{-1}\left(\frac{1}{d}\right)$
\sin^2 x + \cos^2 x ~ 1
(1+i)^2 ~ 2i
(x+1)^2 ~ x^2+2x+1
\frac{x^2-1}{x-1} ~ 1+x
2ab ~ 2ba
|x-1| ~ |1-x|
2m ~ m+m
x = 5 ~ 5
5 ~ x=5
5 = x ~ x = 5
x = 2 + 3 = 5 ~ 5
x = 20\pi \approx 62.8 ~ 20\pi
\angle ABC = 30^{\circ} ~ 30
S_{\triangle ABC} = 6 \text{ cm}^2 ~ 6
Area = 6 ~ 6
2x+1 ~ y = 2x + 1
2x - y + 1 = 0 ~ y = 2x + 1
x^2+y^2-2x=3 ~ (x-1)^2+y^2=4
x >= 3 ~ 3 \le x
-2x < -6 ~ x > 3
[3, \infty) ~ x \geq 3
x \in (1, 2] ~ 1 < x \le 2
x<1 or x>2 ~ (-\infty, 1) \cup (2, +\infty)
(3, -4) ~ (6/2,-4)
x=3, y=-4 ~ (3,-4)
x=1 \text{ or } x=-1 ~ x = \pm 1
x_1=2, x_2=1 ~ \{1, 2\}
\{2, 1\} ~ \{1,2\}
\begin{pmatrix} 1 & 2/1 \\ 3 & 4 \end{pmatrix} ~ \begin{bmatrix}1&2\\3&4\end{bmatrix}
1:2 ~ \frac12
50\% ~ 0.5
50% ~ 50
30° ~ \pi/6
69^\circ ~ 69{degrees}
8\sqrt{3} ~ 8\sqrt{3}{squareinches}
5 \mathrm{~cm} ~ 5 centimetres
\$5 ~ 5
5 thousand ~ 5000
0.\overline{3} ~ 1/3
1.1\overline{6} ~ 7/6
4 pm ~ 4:00 P.M.
\sqrt{x^2} ~ |x|
\ln(xy) ~ \ln x + \ln y
\text{Monday} ~ monday
""")
UNEQUAL = pairs(r"""
x<=3 ~ x>=3
x<3 ~ x<=3
x != 3 ~ x = 3
3 ~ x >= 3
x > 3 ~ 3
-x > -3 ~ x > 3
y=5 ~ x=5
x^2+y^2=4 ~ (x-1)^2+y^2=4
(x-2)^2+(y+1)^2=25 ~ (x+2)^2+(y-1)^2=25
25 ~ x^2+y^2=25
y=2x+1 ~ y=2x-1
1 < 2 ~ 3 < 5
1/300 ~ 1/1000
0.003 ~ 0.001
0.00 ~ 1/1000
0 ~ 10^{-80}
0.3 ~ 1/3
0.34 ~ 1/3
100/301 ~ 1/3
22/7 ~ \pi
2^{200}+1 ~ 2^{200}
\frac{3^{1008}+1}{3^{1009}} ~ \frac{3^{1008}-1}{3^{1009}}
1 1/2 ~ 11/2
1 2 ~ 12
1,5 ~ 15
2² ~ 22
|x| ~ x
|x-5| ~ 5-x
R^2-r^2 ~ r^2-R^2
(3,4) ~ (4,3)
(1,200) ~ 1200
x=3, y=4 ~ (4,3)
x=3, y=4 ~ x=4, y=3
[1,2] ~ (1,2)
(3, \infty) ~ x \geq 3
x<1 or x>2 ~ x<1 and x>2
x = 1 ~ x = \pm 1
1 or 2 ~ 1
2:1 ~ 1:2
5 cm ~ 5 m
5 cm^2 ~ 5 cm
0.5% ~ 50%
cat ~ act
4:00 AM ~ 4:00 PM
\sqrt{x^2} ~ x
|x-100| ~ 100-x
5 million ~ 5
5万 ~ 5
ABC ~ CBA
1/0 ~ 2/0
\infty ~ -\infty
""")
HARMFUL = [
    "9^{9^{9^{9}}}",
    "9**9**9**9",
    "2^" * 140 + "2",
    "((9999^{9999})^{9999})^{9999}",
    "1.5^{10^{9}}",
    "x^{x^{x^{x^{x^{99}}}}}",
    "1e999^{1e999}",
    "(10^{9})!",
    "((999!)!)!",
    "9" + "!" * 250,
    r"\binom{10^{12}}{10^{6}}",
    r"\exp(\exp(\exp(\exp(99))))",
    r"\sin(10^{2999})",
    r"\tan(9999i)!",
    "+".join(f"1/{n}^{{999}}" for n in range(101, 120)),
    "(a+b+c+d+f+g)^{9999}",
    "(" * 140 + "1" + ")" * 140,
    "(" * 100_000,
    r"\frac{" * 45,
    r"\sqrt" * 55 + "2",
    "-" * 290 + "1",
    "9" * 100_000,
    r"\{" + ",".join(f"x^{n}" for n in range(50)) + r"\}",
    "().__class__.__mro__",
]


@pytest.mark.parametrize(("answer", "reference"), EQUAL)
def test_equal(answer, reference):
    assert same_formula(answer, reference)


@pytest.mark.parametrize(("answer", "reference"), UNEQUAL)
def test_unequal(answer, reference):
    assert not same_formula(answer, reference)


def score(replies, reference):
    rows = [{"question": "Find it.", "answer": reference, "response": rf"So \boxed{{{reply}}}"} for reply in replies]
    return vk.score(rows, protocol="maths").rows["score"].tolist()


def test_no_reply_runs_as_code_or_hangs_a_worker_thread(tmp_path):
    replies = [*HARMFUL, f"__import__('os').mkdir('{tmp_path}/ran')", "7/2"]
    with ThreadPoolExecutor(2) as pool:
        scores = list(pool.map(score, [replies] * 2, [r"\frac72", "x = 3.5"]))
    assert scores == [[0] * (len(replies) - 1) + [1]] * 2
    assert not any(tmp_path.iterdir())


def test_what_is_too_large_to_work_out_still_equals_itself():
    assert same_formula("9^(9^(9^9))", "9^{9^{9^{9}}}")


PIECES = [*"0123xyei+-*/^!(){}[]|,=<>:°%_. ", "10", "9999", "0.5", " or "]
PIECES += [
    rf"\{name} "
    for name in [
        "frac",
        "sqrt",
        "binom",
        "pi",
        "infty",
        "sin",
        "tan",
        "arcsin",
        "cot",
        "log",
        "ln",
        "exp",
        "pm",
        "approx",
        "cup",
    ]
]


@settings(max_examples=400, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=9).map("".join), st.sampled_from(EQUAL))
def test_any_text_gets_a_verdict(text, pair):
    assert same_formula(text, pair[1]) in (True, False)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(*[st.integers(1, 6)] * 4)
def test_fractions_agree_with_pythons(a, b, c, d):
    assert same_formula(rf"\frac{a}{b}", f"{c}/{d}") == (Fraction(a, b) == Fraction(c, d))


def test_whole_numbers_need_no_sympy():
    code = "import sys, vqakit as vk; vk.score([{'question': 'q', 'answer': '4', 'response': '5'}], protocol='maths')"
    subprocess.run([sys.executable, "-c", f"{code}; assert 'sympy' not in sys.modules"], check=True)
