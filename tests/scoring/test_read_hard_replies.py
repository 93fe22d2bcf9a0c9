"""Replies that correct themselves, replies in other languages, and counts. All are synthetic."""

# ruff: noqa: E501
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vqakit.metrics import read_answer, read_choice, read_yes_no
from vqakit.scoring.reading.choice import find_choice
from vqakit.scoring.reading.numbers import find_count

ANIMALS = ["cat", "dog", "red fox", "rabbit"]
OPENINGS = ["The answer is A.", "A.", "Answer: A\n", "**A. cat**\n\n", "It is a cat.", "I think it's A.", "\\boxed{A}."]
CORRECTIONS = [
    *("Wait, looking again, it is C.", "Actually, it's C.", "Hmm, no: C.", "On second thought, C.", "Correction: C"),
    *("Sorry, I meant C.", "No, it is C.", "Wait, it is a red fox.", "But on closer inspection, it must be (C)."),
    *("Scratch that. C is correct.", "Wait, no. The tail is bushy, so I'll go with C.", "I made a mistake; it should be C."),
    *("Wait, maybe B. No, it is C.", "However, the ears are pointed, so it is C.", "Let me reconsider. The answer is C."),
    *("Actually, C.", "Oops, make that C.", "Wait, it's not A, it's C.", "Wait. That is wrong. It is C, the red fox."),
    *("I change my answer to C.", "Edit: it's C.", "Hmm, the tail is red. I'll switch to C.", "Upon reflection, C."),
]  # fmt: skip
DOUBTS = [
    *("Wait, maybe it is C.", "Or maybe C.", "Hmm, it could also be C.", "Wait, is it C?", "Wait, that is wrong."),
    *("Wait, let me reconsider.", "But it might be C.", "Actually, maybe C?", "Hmm, I am not sure.", "Wait, it is B or C."),
]  # fmt: skip
ASIDES = [
    *("Wait, let me check. Yes, that is right.", "Hmm, C is tempting, but it is A.", "However, C has a longer tail."),
    *("Actually, it is a tabby.", "But if it were red, it would be C.", "In fact, option C is wrong.", "No other fits."),
    *("Wait, could it be C? No, I stick with A.", "It may be asleep.", "Waiting by the door is typical of it."),
]  # fmt: skip


@pytest.mark.parametrize(("endings", "letter"), [(CORRECTIONS, "C"), (DOUBTS, None), (ASIDES, "A")])
def test_the_last_commitment_counts_and_a_doubt_is_unread(endings, letter):
    replies = [f"{opening} {ending}" for opening in OPENINGS for ending in endings]
    assert [
        (reply, read) for reply, read in zip(replies, read_choice(replies, ANIMALS), strict=True) if read != letter
    ] == []


def test_an_answer_that_the_reply_has_given_up_is_not_read():
    chose = {
        "Initially I thought (A), however the correct one is (D).": "D",
        "You might expect (B), but it is (C).": "C",
        "I thought it was (A).": None,
    }
    assert dict(zip(chose, read_choice(list(chose), ANIMALS), strict=True)) == chose
    unread = ["You might think yes, but there is no dog.", "No wait, there is a dog."]
    assert read_yes_no(unread) == [None, None]


def test_a_correction_in_another_language():
    corrected = [
        *("答案是A。等等，应该是C。", "答えはAです。ちょっと待って、正しくはCです。", "정답은 A입니다. 잠깐, 정답은 C입니다."),
        *("Die Antwort ist A. Nein, Moment, es ist C.", "La réponse est A. Attendez, c'est C."),
        *("La respuesta es A. Espera, es C.", "A resposta é A. Espere, é C.", "Ответ: A. Подождите, это C."),
    ]  # fmt: skip
    assert dict(zip(corrected, read_choice(corrected, ANIMALS), strict=True)) == dict.fromkeys(corrected, "C")
    assert read_choice(["Antwort: A. Warte, ich weiß nicht.", "答案是B，图中有猫，狗，等等。"], ANIMALS) == [None, "B"]
    assert read_yes_no(["是的。等等，不是。", "Ja. Nein, doch nicht."]) == ["no", None]


def test_a_correction_is_found_at_the_end_of_a_long_reply_and_where_it_stands():
    reply = "The answer is A. " + "The fur is long and the light is low. " * 60 + "Wait, looking again, it is C."
    assert find_choice(reply, ANIMALS) == ("C", len(reply) - 2, len(reply) - 1)


def test_yes_no_and_short_answers_are_corrected_too():
    said = {
        "Yes. Wait, no, there is no dog.": "no",
        "Yes. Actually, no.": "no",
        "No. Hmm, looking again, yes.": "yes",
        "No. Wait, no, there is one, so yes.": "yes",
        "Yes. Wait, maybe not.": None,
        "Yes, but no other animal is there.": "yes",
        "No, sorry, there is none.": "no",
        "Yes. Actually, there are two.": "yes",
    }
    assert dict(zip(said, read_yes_no(list(said)), strict=True)) == said
    short = {
        "The answer is red. Wait, it is blue.": "blue",
        "Answer: red. Hmm, maybe blue.": None,
        "Answer: red. But it is dark outside the house.": "red",
    }
    assert dict(zip(short, read_answer(list(short)), strict=True)) == short


CHOSE = {
    "chinese": ["答案是{}。", "這題我會選 {}", "我的選擇是 {}", "所以选{}", "正确答案：{}", "选项{}正确。", "图中有一只动物，因此答案应该是（{}）"],
    "japanese": ["答えは{}です。", "正解は「{}」です", "{}が正解です。", "解答：{}", "{}を選びます。"],
    "korean": ["정답은 {}입니다.", "답: {}", "{}가 정답입니다.", "따라서 정답은 ({})입니다"],
    "german": ["Die Antwort ist {}.", "Die richtige Antwort lautet: {}", "Ich wähle Option {}.", "{} ist richtig.", "Antwort: **{}**"],
    "french": ["La réponse est {}.", "La bonne réponse est l'option {}.", "Réponse : {}", "Je choisis {} car il aboie."],
    "spanish": ["La respuesta es {}.", "La respuesta correcta es la opción {}.", "Respuesta: {}", "La opción {} es correcta."],
    "portuguese": ["A resposta é {}.", "A resposta correta é a letra {}.", "A alternativa correta é a {}, pois late.", "Resposta: {}"],
    "russian": ["Ответ: {}", "Правильный ответ — {}.", "Я выбираю вариант {}.", "Вариант {} верный."],
}  # fmt: skip


@pytest.mark.parametrize("language", CHOSE)
def test_a_choice_in_another_language(language):
    for letter in "ABD":
        replies = [form.format(letter) for form in CHOSE[language]]
        assert dict(zip(replies, read_choice(replies, ANIMALS), strict=True)) == dict.fromkeys(replies, letter)


def test_nothing_is_guessed_in_another_language():
    replies = [
        *("答案是A或B。", "答案不是B。", "不选B", "答えはAかBです。", "答えはBではありません。", "정답은 A 또는 B입니다.", "A和B是正确的"),
        *("Die Antwort ist nicht B.", "Antwort B ist falsch.", "La réponse est A ou C.", "La respuesta no es B."),
        *("A resposta não é B.", "Ответ: A или B", "Ответ: \u0412", "Die Antwort ist E.", "A imagem mostra um cavalo."),
    ]  # fmt: skip
    assert dict(zip(replies, read_choice(replies, ANIMALS), strict=True)) == dict.fromkeys(replies)
    assert read_choice(["答案是狗。", "答えは猫です。"], ["猫", "狗"]) == ["B", "A"]


@pytest.mark.parametrize(
    ("answer", "replies"),
    [
        (
            "yes",
            "是的，图中有一只狗。|对|有。|はい、犬がいます。|네, 있습니다.|Ja, da ist ein Hund.|Oui.|¡Sí!|Sim, há um cão.|Да, есть.|Die Antwort ist ja.|答案是：是",
        ),
        (
            "no",
            "不是，那是猫。|没有。|否|いいえ、いません。|아니요, 없습니다.|Nein.|Non, il n'y en a pas.|No, no hay.|Não.|Нет|La réponse est non.|答案是否",
        ),
        (
            None,
            "是否有狗？|不知道|有可能|Oui ou non|Ja/Nein|Januar|Simple|non-smoking|Даже не знаю|Si hay un perro, no lo sé|No lo sé.|No centro há um cão.",
        ),
    ],
)
def test_yes_or_no_in_another_language(answer, replies):
    replies = replies.split("|")
    assert dict(zip(replies, read_yes_no(replies), strict=True)) == dict.fromkeys(replies, answer)


@pytest.mark.parametrize(
    ("count", "replies"),
    [
        (
            "3",
            "There are three dogs.|3 dogs|I count 3 dogs in image 1.|Three.|About **3**.|图中有3只狗|Answer: three dogs|There are 2. Wait, there are 3.|There are 3 dogs, and the one on the left is asleep.|I see 4. Actually, three.",
        ),
        ("21", "Twenty-one people.|21"),
        ("1200", "There are 1,200 seats."),
        ("0", "There are no dogs.|None.|Zero dogs|I don't see any dogs."),
        (
            None,
            "3 or 4|More than three.|2 dogs and 3 cats|Several|3.5|Two hundred|I cannot tell if there are 3.|10+|It is not 3.|3. Wait, maybe 4.|A pair of two|3rd",
        ),
    ],
)
def test_a_count(count, replies):
    found = {reply: find_count(reply) for reply in replies.split("|")}
    assert {reply: each and each.answer for reply, each in found.items()} == dict.fromkeys(found, count)


PIECES = st.sampled_from(
    [*"AC3.,?\n İ²", "Wait", "no", "yes", " it is ", "答案是", "Antwort", "actually", "one", "или"]
)


@given(st.lists(st.lists(PIECES, max_size=10).map("".join), min_size=20, max_size=20))
def test_what_is_found_lies_within_the_reply(replies):
    for reply in replies:
        for found in filter(None, [find_choice(reply, ANIMALS), find_count(reply)]):
            assert 0 <= found.start < found.end <= len(reply)
    assert set(read_yes_no(replies)) <= {"yes", "no", None}
