"""Synthetic replies that choose B and also speak of another option."""
# ruff: noqa: RUF001

import pytest

from vqakit.metrics import read_choice, read_yes_no

OPTIONS = ["cat", "dog", "bird", "fox"]
READ = [
    "The answer is B, not answer C.",
    "The answer is B and not answer (C).",
    "The answer is B rather than answer C.",
    "B, not answer C.",
    "The answer is B. It isn't answer C.",
    "The answer is B. Many people confuse it with answer C.",
    "The answer is B. Answer C is a bird.",
    "Answer: B\nWrong answer: C",
    "Answer: B\n**Wrong** answer: C",
    "Answer: B\nRejected answer: C",
    "Answer: B\nSecond best answer: C",
    "Answer: B\nThe least likely answer is C.",
    "Correct option: B\nIncorrect option: C",
    "정답: B\n오답: A",
    "정답은 B입니다. 틀린 답은 C입니다.",
    "정답은 B입니다. 오답은 C입니다.",
    "정답은 B입니다. 답 C는 새입니다.",
    "B가 정답입니다. 오답은 C입니다.",
    "La bonne réponse est B. La réponse C est un oiseau.",
    "B. La réponse C est un oiseau.",
    "La réponse est B, pas la réponse C.",
    "Réponse : B\nMauvaise réponse : C",
    "La réponse est B. Si la réponse était C, il volerait.",
    "Réponse B.",
    "Die Antwort ist B. Antwort C zeigt einen Vogel.",
    "Die Antwort ist B, nicht Antwort C.",
    "Richtige Antwort: B\nFalsche Antwort: C",
    "Die Antwort ist B. Eine falsche Antwort wäre C.",
    "Antwort B ist richtig. Antwort C ist ein Vogel.",
    "La respuesta es B. La respuesta C es un pájaro.",
    "La respuesta es B, no la respuesta C.",
    "Respuesta correcta: B\nRespuesta incorrecta: C",
    "Elijo B. No elijo C.",
    "A resposta é B. A resposta C é um pássaro.",
    "A resposta é B, e não a resposta C.",
    "Resposta: B\nResposta errada: C",
    "Ответ: B. Ответ C — это птица.",
    "Правильный ответ: B\nНеправильный ответ: C",
    "Ответ B, а не ответ C.",
    "答案是B。答案C是鸟。",
    "正确答案：B\n错误答案：C",
    "答案是B，而不是答案C。",
    "选B，不能选C。",
    "答案是B。如果选C，它就会飞。",
    "正解：B\n不正解：C",
    "答えはBです。間違った答えはCです。",
    "正解はBです。答えCは鳥です。",
    "B -> dog",
    "Option 2",
    "The answer is B. Some might say the answer is C.",
    "Answer: B (the runner-up answer is C)",
    "The answer is B. The student's answer is C.",
    "The question's answer is B.",
    "Caption B: it barks.",
]
READ_OR_UNREAD = [
    "A -> B",
    "A->B",
    "A → B",
    "A => B",
    "A --> B",
    "(A) -> (B)",
    "A. -> B.",
    "**A** → **B**",
    "A (cat) -> B (dog)",
    "A. cat -> B. dog",
    "Answer: A -> B",
    r"Answer: A \rightarrow B",
    "The answer is A → B.",
    "答案：A → B",
    "Antwort: A -> B",
    "~~A~~ B",
    "A ❌ B ✅",
    "A - no. B - yes.",
    "A - wrong, B - right",
    "A: no\nB: yes",
    "Not A, B",
    "The answer cannot be A.",
    "I don't think the answer is A.",
    "I doubt that the answer is A.",
    "Answer: A/B",
    "Option 1 is wrong.",
    "Not answer C.",
    "It is B, not option C.",
    "A is wrong, B",
    "La réponse A est un chat. Donc c'est B.",
    "Antwort A: falsch. Antwort B: richtig.",
    "오답: A",
    "Cは不正解です。Bです。",
]


@pytest.mark.parametrize("reply", READ)
def test_the_chosen_letter_is_read(reply):
    assert read_choice([reply], OPTIONS) == ["B"]


@pytest.mark.parametrize("reply", READ_OR_UNREAD)
def test_the_rejected_letter_never_is(reply):
    assert read_choice([reply], OPTIONS)[0] in ("B", None)


@pytest.mark.parametrize(
    "reply", ["정답: 네\n오답: 아니요", "Antwort: ja.\nFalsche Antwort: nein.", "Answer: yes\nWrong answer: no"]
)
def test_nor_is_a_rejected_no(reply):
    assert read_yes_no([reply]) == ["yes"]


@pytest.mark.parametrize(
    ("reply", "letter"),
    [
        ("A table\n\nThe table is closer than the chair. The chair is behind it.", "A"),
        ("A table (red box)\nThe chair is behind the table.", "A"),
        ("B chair\n\nThe chair is closer than the table. The table is behind it.", "B"),
        ("A chair\n\nThe chair is closer than the table. The table is behind it.", "B"),
        ("A table\nB chair", None),
        ("A table and a chair are there.", None),
    ],
)
def test_an_option_under_its_letter_without_a_stop(reply, letter):
    assert read_choice([reply], ["table", "chair"]) == [letter]


def test_an_arrow_from_no_to_yes_is_not_no():
    assert read_yes_no(["No -> Yes", "No → yes"]) == [None, None]


def test_an_option_that_reads_like_a_retraction():
    assert read_choice(["B. wait", "B. Wait, A."], ["go", "wait"]) == ["B", "A"]


@pytest.mark.parametrize("reply", ["", ".", "I see a banana."])
def test_an_empty_option_matches_no_reply(reply):
    assert read_choice([reply], ["cat", "", "dog"]) == [None]


@pytest.mark.parametrize(
    "reply",
    ["(A)(B)(C)", "(A) (B)", "[A][B]", "The answer is (A)(C).", "A B C", "A. B. C.", "A) B) C)", "ABC", "**A** **B**"],
)
def test_a_row_of_letters_is_no_choice(reply):
    assert read_choice([reply], [OPTIONS]) == [None]
