"""Synthetic rows in the layout that each benchmark has on the hub, with the oddities that its real rows are known for.

Every image is one colour, given by its number.
"""

import base64
import io

from PIL import Image

OPTIONS = ["kite", "drum", "lamp", "boat"]
LINES = "A. kite\nB. drum\nC. lamp\nD. boat"
BRACKETED = "(A) kite\n(B) drum\n(C) lamp\n(D) boat"
VOTES = ["red"] * 7 + ["pink"] * 3
ROWS = 4


def png(number):
    buffer = io.BytesIO()
    Image.new("RGB", (6, 4), (number, 0, 0)).save(buffer, "PNG")
    return buffer.getvalue()


def picture(number):
    return {"bytes": png(number), "path": f"{number}.png"}


def text_picture(number):
    return base64.b64encode(png(number)).decode()


def asked(n):
    return f"what is on Shelf {n}?"


def plain(n, **columns):
    return {"question": asked(n), "image": picture(n)} | columns


def letter(n):
    return "ABCD"[n % 4]


def yes(n):
    return ("Yes", "No", "No", "Yes")[n % 4]


def mmmu(n, **columns):
    images = {f"image_{k}": picture(n + k - 1) if k < 4 else None for k in range(1, 8)}
    question = f"<image 1> or <image 3>: {asked(n)}"
    own = {"id": f"validation_Art_{n + 1}", "question": question, "options": repr(OPTIONS), "answer": letter(n)}
    return own | images | {"explanation": "See <image 2>.", "topic_difficulty": "Easy"} | columns


def blink(n):
    """In several tasks the prompt asks the question in other words, or words the options otherwise, or ends a line."""
    prompt = [
        f"Count.\n{asked(n)}\nSelect from these.\n{BRACKETED}",
        f"You are given a shelf. Say which thing stands on it.\nSelect from these.\n{BRACKETED}\n",
        f"Look closely. {asked(n)}\n(A) the first\n(B) the second\n(C) the third\n(D) the fourth",
        "Which picture completes it? (A) picture A (B) picture B (C) picture C (D) picture D",
    ][n]
    images = {"image_1": picture(n), "image_2": None, "image_3": None, "image_4": None}
    own = {"idx": f"val_Counting_{n}", "question": asked(n), "sub_task": "Counting", "choices": OPTIONS}
    return own | images | {"answer": f"({letter(n)})", "prompt": prompt, "explanation": ""}


def charxiv(n):
    described = {f"descriptive_q{k}": k * 4 + 2 for k in range(1, 5)} | {f"descriptive_a{k}": "2" for k in range(1, 5)}
    place = {"subplot_loc": None, "subplot_row": n % 2, "subplot_col": n % 2, "figure_path": f"images/{n}.jpg"}
    return {"image": picture(n), "category": "cs", "reasoning_q": asked(n), "reasoning_a": "red"} | described | place


def chartqapro(n):
    kind, answers, years = [
        ("Factoid", ["[100, North Pole]"], ["NO"]),
        ("Conversational", ["red", "2014"], ["NO", "YES"]),
        ("Fact Checking", ["True"], ["NO"]),
        ("Hypothetical", ["40%"], ["NO"]),
    ][n]
    questions = [asked(n + k) for k in range(len(answers))]
    own = {"Question": questions, "Answer": answers, "Question Type": kind, "Year": years}
    return own | {"Paragraph": "Sales rose." if n < 2 else "", "image": png(n)}


# The name; the repository's file, which is that of the default split; and a function from a row's number to the row.
LAYOUTS = {
    "vqa-v2": (
        "data/validation",
        lambda n: plain(
            n,
            question_id=n,
            image_id=n,
            answers=[{"answer": vote} for vote in VOTES],
            multiple_choice_answer="red",
            answer_type="other",
        ),
    ),
    "ok-vqa": ("data/val2014", lambda n: plain(n, question_id=f"{n}5", answers=VOTES)),
    "textvqa": (
        "data/validation",
        lambda n: plain(
            n,
            question_id=n,
            image_id=f"{n:016x}",
            answers=VOTES,
            ocr_tokens=["a", "b"],
            flickr_original_url="https://example.invalid/a.jpg",
        ),
    ),
    "vizwiz": ("data/val", lambda n: plain(n, question_id=f"VizWiz_val_{n:08}", answers=VOTES, category="other")),
    "gqa": (
        "testdev_balanced_instructions/testdev",
        lambda n: {"id": f"20{n}", "imageId": f"n{n}", "question": asked(n), "answer": "red", "isBalanced": True},
    ),
    "docvqa": (
        "DocVQA/validation",
        lambda n: plain(
            n, questionId=str(n), question_types=["form", "layout"], docId=n, answers=["North Pole", "the pole"]
        ),
    ),
    "infographicvqa": (
        "InfographicVQA/validation",
        lambda n: (
            plain(
                n,
                questionId=str(n),
                answers=["North Pole"],
                answer_type=["single span", "non-extractive"][: n % 2 + 1],
                image_url="https://example.invalid/a.png",
            )
            | {"operation/reasoning": ["counting"]}
        ),
    ),
    "st-vqa": ("data/test", lambda n: plain(n, question_id=str(n), set_name="test")),
    "chartqa": ("data/test", lambda n: plain(n, type="human_test", answer=("100", "40%", "0", "North Pole")[n])),
    "mmmu": (
        "data/validation",
        lambda n: (
            mmmu(n, question_type="multiple-choice") if n else mmmu(n, question_type="open", options="[]", answer="100")
        ),
    ),
    "mmmu-pro": ("standard (10 options)/test", lambda n: mmmu(n, subject="Art")),
    "mmbench": (
        "en/dev",
        lambda n: (
            plain(
                n,
                index=n,
                hint="Look." if n else "nan",
                A="kite",
                B="drum",
                C="lamp" if n else "nan",
                D="nan",
                answer="B",
                category="x",
                source="y",
                split="dev",
            )
            | {"L2-category": "z"}
        ),
    ),
    "mmstar": (
        "mmstar.parquet",
        lambda n: {
            "index": n,
            "question": f"{asked(n)}\nOptions: A: kite, B: drum, C: lamp, D: boat",
            "image": png(n),
            "answer": letter(n),
            "category": "math",
            "l2_category": "geometry",
            "meta_info": {"source": "x", "split": "val"},
        },
    ),
    "scienceqa": (
        "ScienceQA-IMG/test",
        lambda n: plain(
            n,
            choices=["1", "2", "3", "0"],
            answer=n,
            hint="Look." if n else "",
            grade="grade2",
            lecture="",
            solution="",
        ),
    ),
    "mathvista": (
        "data/testmini",
        lambda n: {
            "pid": str(n + 1),
            "question": asked(n),
            "image": f"images/{n}.jpg",
            "decoded_image": picture(n),
            "choices": OPTIONS if n else None,
            "precision": None,
            "answer": OPTIONS[n] if n else "100",
            "question_type": "multi_choice" if n else "free_form",
            "answer_type": "text" if n else "integer",
            "query": f"Hint: Give the {{end}}.\nQuestion: {asked(n)}" + (f"\nChoices:\n{BRACKETED}" if n else ""),
        },
    ),
    "pope": (
        "data/test",
        lambda n: plain(n, id=str(n), question_id=str(n % 2), answer=yes(n).lower(), category="random"),
    ),
    "mme": (
        "data/test",
        lambda n: plain(
            n,
            question=f"Is it {n}? Please answer yes or no.",
            question_id=f"color/{n // 2}.png",
            answer=yes(n),
            category="color",
        ),
    ),
    "mm-vet": ("data/test", lambda n: plain(n, question_id=f"v1_{n}", answer="a<AND>b", capability="rec")),
    "llava-bench": (
        "data/train",
        lambda n: plain(n, question_id=n, gpt_answer="A long answer.", caption="A shelf.", category="conv"),
    ),
    "vqa-rad": ("data/test", lambda n: plain(n, answer="red")),
    "ai2d": ("data/test", lambda n: plain(n, options=["2", "1", "3", "4"], answer=str(n % 3 + 1))),
    "ocrbench": (
        "data/test",
        lambda n: plain(
            n,
            dataset="IIIT5K" if n else "HME100k",
            question_type="Regular Text Recognition",
            answer=["North Pole", "100"] if n else ["x ^ 2"],
        ),
    ),
    "realworldqa": (
        "data/test",
        lambda n: plain(
            n,
            question=f"{asked(n)}\n{LINES}\nPlease answer with a letter."
            if n
            else f"{asked(n)}\nPlease answer with a word.",
            answer=letter(n) if n else "North Pole",
            image_path=f"{n}.webp",
        ),
    ),
    "blink": ("Counting/val", blink),
    "hallusionbench": (
        "data/image",
        lambda n: plain(
            n,
            category="VD",
            subcategory="illusion",
            visual_input="1",
            set_id="0",
            figure_id=str(n // 2),
            question_id=str(n % 2),
            gt_answer=str(n % 2),
            gt_answer_details="It is.",
        ),
    ),
    "seed-bench": (
        "data/test",
        lambda n: plain(
            n,
            image=[picture(n)],
            # Two of its questions share this id.
            question_id=("101669", "49914", "49914", "v7")[n],
            answer=letter(n),
            data_id=f"{n}_1397",
            question_type_id=n + 1,
            data_type="video" if n == 3 else "image",
            **{f"choice_{k}": text for k, text in zip("abcd", OPTIONS, strict=True)},
        ),
    ),
    "mmvp": (
        "data/train",
        lambda n: {
            "Index": n + 1,
            "Question": asked(n // 2),
            "Options": "(a) Open (b) Closed",
            "Correct Answer": ("(a)", "(b)")[n % 2],
            "image": picture(n),
        },
    ),
    "cv-bench": (
        "test_2d.parquet",
        lambda n: plain(
            n,
            idx=n,
            type="2D",
            task="Count",
            source="COCO",
            choices=OPTIONS,
            answer=f"({letter(n)})",
            prompt=f"{asked(n)} Select from these.\n{BRACKETED}",
        ),
    ),
    "mathvision": (
        "data/test",
        lambda n: {
            "id": str(n),
            "question": f"{asked(n)}\n<image1>",
            "options": OPTIONS if n else [],
            "answer": letter(n) if n else "100",
            "image": f"images/{n}.jpg",
            "decoded_image": picture(n),
            "level": 1,
            "subject": "logic",
        },
    ),
    "mathverse": (
        "testmini.parquet",
        lambda n: plain(
            n,
            question=f"{asked(n)}\nChoices:\nA:kite\nB:drum" if n else "",
            sample_index=str(n + 1),
            problem_index="1",
            problem_version="Text Lite" if n else "Vision Only",
            answer="B",
            question_type="multi-choice",
            query_wo="Give the letter." + (f"\nQuestion: {asked(n)}\nChoices:\nA:kite\nB:drum" if n else ""),
        ),
    ),
    "charxiv": ("val.parquet", charxiv),
    "chartqapro": ("data/test", chartqapro),
    "vstar": (
        "data/test",
        lambda n: {
            "image": picture(n),
            "text": f"{asked(n)}\n{BRACKETED}\nAnswer with the option's letter from the given choices directly.",
            "category": "direct_attributes",
            "question_id": str(n),
            "label": letter(n),
        },
    ),
    "muirbench": (
        "data/test",
        lambda n: {
            "idx": str(n),
            "task": "x",
            "image_relation": "y",
            "image_type": "z",
            "question": f"<image> {asked(n)}",
            "options": ["<image>", "None"],
            "answer": letter(n % 2),
            "image_list": [picture(n), picture(n + 1)],
        },
    ),
    "mme-realworld": (
        "data/train",
        lambda n: {
            "index": n,
            "question": asked(n),
            "multi-choice options": [*BRACKETED.split("\n"), "(E) The image does not feature the object."],
            "answer": letter(n),
            "category": "Perception/OCR",
            "l2-category": "x",
            "bytes": text_picture(n),
        },
    ),
    "naturalbench": (
        "data/test",
        lambda n: {
            "Index": n,
            "Question": f"Is it {n // 2}?",
            "Image": picture(n),
            "Question_Type": "yes_no",
            "Answer": yes(n),
        },
    ),
    "a-okvqa": (
        "data/validation",
        lambda n: plain(
            n,
            question_id=f"q{n}",
            choices=OPTIONS,
            correct_choice_idx=n,
            direct_answers=repr(VOTES),
            difficult_direct_answer=False,
            rationales=["x"],
        ),
    ),
    "countbench": ("data/test", lambda n: plain(n, text="Seventeen kites", number=n + 17)),
    "pathvqa": ("data/test", lambda n: plain(n, answer="red" if n else "yes")),
    "slake": (
        "test.json",
        lambda n: {
            "qid": n,
            "img_name": f"xmlab{n}/source.png",
            "question": asked(n),
            "answer": ("X-Ray", "Yes", "North Pole", "是的")[n],
            "q_lang": "en" if n < 3 else "zh",
            "answer_type": "OPEN",
            "modality": "CT",
            "content_type": "Organ",
        },
    ),
    "hr-bench": (
        "hr_bench_4k.parquet",
        lambda n: {
            "index": n,
            "question": asked(n),
            "answer": letter(n),
            "category": "single",
            "cycle_category": str(n),
            "image": text_picture(n),
            **dict(zip("ABCD", OPTIONS, strict=True)),
        },
    ),
    "erqa": (
        "data/test",
        lambda n: {
            "question_id": f"ERQA_{n}",
            "question": f"{asked(n)} Choices: A. kite. B. drum. C. lamp. D. boat. Please answer with a letter.",
            "answer": letter(n),
            "question_type": "Pointing",
            "images": [picture(n)],
        },
    ),
    "logicvista": (
        "data/test",
        lambda n: plain(n, id=f"v1_{n}", answer=letter(n) if n else "A, C", skill=["inductive"]),
    ),
}


def refcoco(n):
    """An object with all its phrases. The box is a corner and a size, and the question is that of another task."""
    own = {"question_id": str(n + 7), "question": "Describe it.", "answer": [f"kite {n}", "the left one"][: 2 - n % 2]}
    return own | {"image": picture(n), "segmentation": [1.0, 1.0], "bbox": [1.0, 1.0, 3.0, 2.0], "iscrowd": 0}


def screenspot(n):
    own = {"file_name": f"pc_{n // 2}.png", "bbox": [0.1, 0.25, 0.4, 0.5], "instruction": f"open pane {n}"}
    return own | {"data_type": ("text", "icon")[n % 2], "data_source": "windows", "image": picture(n // 2)}


def screenspot_pro(n):
    own = {"id": f"vim_{n}", "bbox": [1, 1, 2, 2], "instruction": f"open pane {n}", "img_size": [6, 4]}
    return own | {"ui_type": ("text", "icon")[n % 2], "group": "Dev", "image": picture(n)}


# Those whose references are shapes.
SHAPE_LAYOUTS = {
    **dict.fromkeys(("refcoco", "refcoco+", "refcocog"), ("data/val", refcoco)),
    **dict.fromkeys(("screenspot", "screenspot-v2"), ("data/test", screenspot)),
    "screenspot-pro": ("data/test", screenspot_pro),
    "charades-sta": (
        "data/test",
        lambda n: {"video": f"V{n // 2}.mp4", "caption": f"person lifts kite {n}.", "timestamp": [0.5, 1.5]},
    ),
}


def scene(n):
    options = [f"{label}. {text}" for label, text in zip("ABCD", OPTIONS, strict=True)]
    kind = ("object_counting", "room_size_estimation", "route_planning", "object_rel_direction_easy")[n]
    own = {"id": n, "dataset": "scannet", "scene_name": f"V{n // 2}", "question_type": kind, "question": asked(n)}
    return own | {"ground_truth": ("17", "100.5", "C", "D")[n], "options": options if n > 1 else None}


def leaflet(n):
    form, answer = [("Int", "100"), ("Float", "40%"), ("List", "['North Pole', 'x ray']"), ("None", "Not answerable")][
        n
    ]
    own = {"doc_id": f"V{n // 2}.pdf", "doc_type": "Brochure", "question": asked(n), "answer": answer}
    return own | {"evidence_pages": "[1]" if n < 3 else "[]", "evidence_sources": "['Table']", "answer_format": form}


def dude(n):
    kind = ("extractive", "abstractive", "list/extractive", "not-answerable")[n]
    answers = (["North Pole"], ["100", "hundred"], ["kite", "drum"], [])[n]
    own = {"questionId": f"d{n}_q", "question": asked(n), "answers": answers, "answers_variants": ["x"]}
    return own | {"answer_type": kind, "docId": f"d{n}", "images": [picture(n), picture(n + 1)]}


# Those on videos and long documents. The videos are V0 and V1, and each has two questions.
SEQUENCE_LAYOUTS = {
    "video-mme": (
        "videomme/test",
        lambda n: {
            "video_id": f"00{n // 2}",
            "duration": ("short", "long")[n // 2],
            "domain": "Knowledge",
            "sub_category": "Shelves",
            "url": f"https://example.invalid/watch?v=V{n // 2}",
            "videoID": f"V{n // 2}",
            "question_id": f"00{n // 2}-{n % 2 + 1}",
            "task_type": "Counting Problem",
            "question": asked(n),
            "options": LINES.split("\n"),
            "answer": letter(n),
        },
    ),
    "mvbench": (
        "json/action_count.json",
        lambda n: {"video": f"V{n // 2}.mp4", "question": asked(n), "candidates": OPTIONS, "answer": OPTIONS[n]},
    ),
    "longvideobench": (
        "validation",
        lambda n: {
            "video_id": f"V{n // 2}",
            "id": f"V{n // 2}_{n % 2}",
            "video_path": f"V{n // 2}.mp4",
            "question": asked(n),
            "correct_choice": n,
            **{f"option{k}": text for k, text in enumerate([*OPTIONS, "N/A" if n else "bell"])},
            "question_category": "S2E",
            "duration_group": 15,
        },
    ),
    "mlvu": (
        "mlvu/test",
        lambda n: {
            "video_name": f"V{n // 2}.mp4",
            "duration": 2.0,
            "question": f"{asked(n)}\n{BRACKETED}\n",
            "candidates": OPTIONS,
            "answer": letter(n),
            "task_type": ("count", "ego")[n // 3],
            "question_id": f"Q{n}",
        },
    ),
    "egoschema": (
        "Subset/test",
        lambda n: {
            "question_idx": f"{n:05}",
            "question": asked(n),
            "video_idx": f"V{n // 2}",
            "option": [*LINES.split("\n"), "E. bell"],
            "answer": str(n),
        },
    ),
    "nextqa": (
        "MC/test",
        lambda n: {
            "video": f"V{n // 2}",
            "frame_count": 20,
            "width": 32,
            "height": 32,
            "question": asked(n),
            "answer": n,
            "qid": n % 2,
            "type": ("CW", "TN")[n % 2],
            **{f"a{k}": text for k, text in enumerate([*OPTIONS, "bell"])},
        },
    ),
    "tempcompass": (
        "multi-choice/test",
        lambda n: {
            "video_id": f"V{n // 2}",
            "question": f"{asked(n)}\n{LINES}",
            "answer": LINES.split("\n")[n],
            "dim": "action",
        },
    ),
    "tempcompass-captioning": (
        "captioning/test",
        lambda n: {
            "video_id": f"V{n // 2}",
            "question": f"Caption clip {n}.\nInformation A: {OPTIONS[0]}\nInformation B: {OPTIONS[1]}",
            "answer": OPTIONS[n],
            "mc_question": f"{asked(n)}\n{LINES}",
            "mc_answer": LINES.split("\n")[n],
            "dim": "action",
        },
    ),
    "vsi-bench": ("full/test", scene),
    "mmlongbench-doc": ("data/train", leaflet),
    "mp-docvqa": (
        "data/val",
        lambda n: {
            "questionId": str(n),
            "question": asked(n),
            "doc_id": f"d{n}",
            "page_ids": "['p0', 'p1']",
            "answers": "['North Pole', '100']",
            "answer_page_idx": "0",
            **{f"image_{k}": picture(n + k - 1) if k < 3 else None for k in range(1, 21)},
        },
    ),
    "dude": ("data/train", dude),
}
ALL_LAYOUTS = LAYOUTS | SHAPE_LAYOUTS | SEQUENCE_LAYOUTS


def rows_of(name):
    return [ALL_LAYOUTS[name][1](number) for number in range(ROWS)]
