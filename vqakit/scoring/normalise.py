"""The clean-up of answers. Every consensus protocol is a choice among these steps."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

_CONTRACTIONS = """
ain't aren't can't could've couldn't couldn't've didn't doesn't don't hadn't hadn't've hasn't haven't he'd he'd've
he's how'd how'll how's isn't it'd it'd've it'll ma'am might've mightn't mightn't've must've mustn't needn't not've
o'clock oughtn't 'ow's'at shan't she'd've should've shouldn't shouldn't've somebody'd've somebody'll somebody's
someone'd someone'd've someone'll someone's something'd something'd've something'll that's there'd there'd've
there're there's they'd they'd've they'll they're they've 'twas wasn't we'd've we've weren't what'll what're what's
what've when's where'd where's where've who'd who'd've who'll who's who've why'll why're why's won't would've
wouldn't wouldn't've y'all y'all'd've y'all'll you'd you'd've you'll you're you've
"""

# The scorers also list I'm, I've and I'd've, but look them up after lower-casing, so those never apply.
REPAIRS = {
    word[:place] + word[place + 1 :]: word
    for word in _CONTRACTIONS.split()
    for place, letter in enumerate(word)
    if letter == "'"
}
# The published table has this entry backwards, and scores depend on it.
REPAIRS["somebody'd"] = "somebodyd"
Clean = Callable[[str], str]

_MARKS = frozenset(';/[]"{}()=+\\_-><@`,?!')
_DIGIT_COMMA = re.compile(r"\d,\d")
_PERIOD = re.compile(r"\.(?!\d)")
_PERIOD_OUTSIDE_NUMBERS = re.compile(r"(?<!\d)\.(?!\d)")
# The scorers pass re.UNICODE, whose value is 32, as the number of periods to delete.
_MOST_PERIODS = 32
NUMBER_WORDS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_REPLACEMENTS = {"none": "0"} | {word: str(value) for value, word in enumerate(NUMBER_WORDS)} | REPAIRS
_ARTICLES = frozenset({"a", "an", "the"})
_PLAIN_MARKS = str.maketrans(
    "\u2018\u2019\u201c\u201d\u2010\u2013\u2014\u2212\u2044。«»¿¡", '\'\'""----/.""??', "\u200b\ufeff"
) | {ord("、"): ", "}
_MINUS = re.compile(r"(?<![\w)])-(?=[$€£¥₹]?\.?\d)|(?<=\b[abo])-$")
# While punctuation is dropped, the signs hide as their full-width forms, which NFKC has just removed from the text.
_SIGNS, _BETWEEN_DIGITS = "+<>", ",;/\\-=_"
_HIDE = {ord(mark): ord(mark) + 0xFEE0 for mark in _SIGNS + _BETWEEN_DIGITS}
_HIDE_SIGNS = {ord(sign): _HIDE[ord(sign)] for sign in _SIGNS}
_SHOW = {hidden: mark for mark, hidden in _HIDE.items()} | {ord("\u2212"): ord("-")}
# NFKC would run these into the digit before them: 1½ into 11/2, and 2² into 22.
_RAISED_AFTER_DIGIT = re.compile(r"(?<=\d)(?=[⁰¹²³⁴-⁹⁻])")
_FRACTION_AFTER_DIGIT = re.compile(r"(?<=\d)(?=[¼-¾⅐-⅞])")
_DECIMAL = re.compile(r"(?<![\w.])([0-9]*)\.([0-9]+)(?![\d.]*\.\d)(?!\d)")
# `a/b` is a ratio, and `n/a` is written in many ways.
_LETTER_OVER_LETTER = re.compile(r"\b(?!n/a\b)[a-z]/[a-z]\b")
_THOUSANDS = re.compile(r"(?<![\d.,])[1-9]\d{0,2}(?:(?:,\d{3})+|(?:,\d\d)+,\d{3})(?!\d|,\d)")
_POINT = re.compile(r"[(\[][\d.,\u2212 -]+[)\]]")
_JOINT = re.compile(r"[,;\\_]| ?[/=-] ?")
_MARK_BETWEEN_DIGITS = re.compile(rf"\d(?:{_JOINT.pattern})\d")
_JOINED_NUMBERS = re.compile(rf"(?<![\d.])[\d.]*\d(?:(?:{_JOINT.pattern})\d[\d.]*)+")
_ENDS_IN_LETTER_A = re.compile(r"[ -]a[.)]{0,2}\s*$")
_FEW = 300
_PLAIN_WORDS = r"^[a-z0-9]+( [a-z0-9]+)*$"
_CHANGED_WORD = rf"\b({'|'.join(word for word in [*_REPLACEMENTS, *sorted(_ARTICLES)] if word.isalnum())})\b"


@dataclass(frozen=True)
class Normaliser:
    """Steps to apply to an answer, in the order listed.

    >>> Normaliser()("The two T-shirts.")
    '2 t shirts'
    """

    evalai_tokens: bool = False
    whitespace: bool = True
    punctuation: bool = True
    keep_period_after_digit: bool = False
    words: bool = True

    def __call__(self, text: str) -> str:
        if self.evalai_tokens:
            text = text.lower().replace(",", "").replace("?", "").replace("'s", " 's").strip()
        if self.whitespace:
            text = text.replace("\n", " ").replace("\t", " ").strip()
        if self.punctuation:
            text = _drop_marks(text)
            if "." in text:
                period = _PERIOD_OUTSIDE_NUMBERS if self.keep_period_after_digit else _PERIOD
                text = period.sub("", text, count=_MOST_PERIODS)
        if self.words:
            text = " ".join([_REPLACEMENTS.get(word, word) for word in text.lower().split() if word not in _ARTICLES])
        return text


@dataclass(frozen=True)
class UnicodeNormaliser(Normaliser):
    """The same for any script. Signs that change a meaning stay, and no answer is cleaned away altogether.

    >>> [UnicodeNormaliser()(text) for text in ["The ﬁve Straßen。", "-5", "A", "B+"]]
    ['5 strassen', '-5', 'a', 'b+']
    """

    def __call__(self, text: str) -> str:
        if not text.isascii():
            text = _FRACTION_AFTER_DIGIT.sub(" ", _RAISED_AFTER_DIGIT.sub("^", text))
        folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold()).translate(_PLAIN_MARKS)
        if not folded.isascii():
            folded = "".join(map(_as_plain_mark, folded))
        if "." in folded:
            folded = _DECIMAL.sub(_plain_decimal, folded)
        marked = folded if _MARKS.isdisjoint(folded) else _with_meaningful_marks_hidden(folded)
        cleaned = super().__call__(marked)
        if cleaned and _ENDS_IN_LETTER_A.search(folded):  # as in `vitamin A`, where it is no article
            cleaned += " a"
        return (cleaned if marked == folded else cleaned.translate(_SHOW)) or folded.strip(" \t\n.") or folded.strip()


def _plain_decimal(number: re.Match[str]) -> str:
    """`.5` and `0.50` are 0.5, and `3.0` is 3. `1.000` may be a thousand, and stays."""
    if number[1].strip("0") and re.fullmatch(r"\d\d0", number[2]):
        return number[0]
    return f"{number[1] or 0}.{number[2].rstrip('0')}".rstrip(".")


def _with_meaningful_marks_hidden(text: str) -> str:
    text = _LETTER_OVER_LETTER.sub(lambda slash: slash[0].translate(_HIDE), text)
    if _MARK_BETWEEN_DIGITS.search(text):
        text = _POINT.sub(_with_spaced_commas, text)
        text = _THOUSANDS.sub(lambda number: number[0].replace(",", ""), text)
        text = _JOINED_NUMBERS.sub(_with_joints_hidden, text)
    return _MINUS.sub("\u2212", text).translate(_HIDE_SIGNS)


def _with_spaced_commas(point: re.Match[str]) -> str:
    """In `(1,5)` the comma parts two numbers, and in `(1,500)` it is likelier not to."""
    return point[0] if _THOUSANDS.fullmatch(point[0][1:-1]) else point[0].replace(",", ", ")


def _with_joints_hidden(numbers: re.Match[str]) -> str:
    """`1,5`, `1/5` and `1-5` differ. A date, a telephone number or a list is the same whatever joins its parts."""
    joints = [joint.strip() for joint in _JOINT.findall(numbers[0])]
    if len(joints) > 1 and len(set(joints)) == 1:
        return _JOINT.sub(" ", numbers[0])
    return numbers[0].replace(" ", "").translate(_HIDE)


def _as_plain_mark(character: str) -> str:
    """Other scripts' full stops, commas and brackets. Signs such as the prime and per mille change a meaning."""
    is_mark = (
        not character.isascii()
        and unicodedata.category(character)[0] == "P"
        and character not in "\u2032\u2033‰‱§\u066a\u066b"
    )
    return ";" if is_mark else character


def clean_all(clean: Clean, texts: pa.Array) -> pa.Array:
    """Clean an array of strings. Most answers are plain words that no Normaliser changes, and those skip Python."""
    texts = texts.cast(pa.large_string())
    # Compiling the patterns takes longer than cleaning a few strings.
    if not isinstance(clean, Normaliser) or len(texts) < _FEW:
        return texts if clean is unchanged else pa.array(list(map(clean, texts.to_pylist())), texts.type)
    odd = pc.or_(
        pc.invert(pc.match_substring_regex(texts, _PLAIN_WORDS)), pc.match_substring_regex(texts, _CHANGED_WORD)
    )
    return pc.replace_with_mask(texts, odd, pa.array(list(map(clean, texts.filter(odd).to_pylist())), texts.type))


def _drop_marks(text: str) -> str:
    if _MARKS.isdisjoint(text):
        return text
    grouped_digits = _DIGIT_COMMA.search(text) is not None
    cleaned = text
    for mark in _MARKS.intersection(text):
        deleted = grouped_digits or f"{mark} " in text or f" {mark}" in text
        cleaned = cleaned.replace(mark, "" if deleted else " ")
    return cleaned


def fold_case(text: str) -> str:
    return text.strip().lower()


def unchanged(text: str) -> str:
    return text
