import pandas as pd
import pytest
from PIL import Image

import vqakit as vk
from vqakit.data.media.documents import with_documents

REDS = [0, 120, 240]


@pytest.fixture
def load(tmp_path):
    first, *others = (Image.new("RGB", (72, 36), (red, 0, 0)) for red in REDS)
    first.save(tmp_path / "long.pdf", append_images=others, resolution=72)
    first.save(tmp_path / "short.pdf", resolution=72)

    def load(documents=("long.pdf", "long", "short.pdf"), **options):
        data = vk.load(pd.DataFrame({"question": ["What?"] * 3, "answer": "a"}))
        data.rows = data.rows.assign(document=documents, evidence_pages=["[1]", "[2, 3]", "1"])
        return with_documents(data, tmp_path, **options)

    return load


def test_pages_are_images_after_their_numbers(load):
    *pages, _ = load().request(0).messages[0]["content"]
    assert [part["text"] for part in pages[::2]] == ["Page 1:", "Page 2:", "Page 3:"]
    assert [part["image"].getpixel((9, 9))[0] for part in pages[1::2]] == pytest.approx(REDS, abs=3)
    assert (pages[1]["image"].size, load(dpi=36).image("long.pdf#page=2").size) == ((144, 72), (36, 18))


def test_the_run_says_which_pages_were_left_out_and_who_lost_evidence(load, tmp_path):
    model = vk.chat_model(lambda request: str(len(request.messages[0]["content"])), {"version": 1})
    whole, cut = (vk.validate(model, load(pages=pages), out=tmp_path / f"run-{pages}") for pages in (None, 1))
    assert cut.header.caveats["pages"].startswith("pages 2 to 3 were left out")
    assert cut.header.caveats["pages"].endswith("1 question lost evidence")
    assert (whole.header.caveats, whole.setup.differences(cut.setup)) == ({}, ["sampling"])
    with pytest.raises(vk.InputError, match="frames or pages"):
        vk.validate(model, load(dpi=100), out=tmp_path / "run-None")


def test_the_caveat_is_about_the_questions_that_were_selected(load):
    data = load(pages=1)
    assert data.select([0]).caveats == {
        "pages": "pages 2 to 3 were left out, in 1 of 1 document, and 0 questions lost evidence"
    }
    assert data.select([2]).caveats == {}


def test_a_damaged_or_encrypted_file_is_named(load, tmp_path):
    whole = (tmp_path / "short.pdf").read_bytes()
    (tmp_path / "short.pdf").write_bytes(whole[:50])
    with pytest.raises(vk.InputError, match=r"short\.pdf is damaged"):
        load()
    lock = b"/Encrypt << /Filter /Standard /V 1 /R 2 /P -1 /O <%s> /U <%s> >> /ID [<00> <00>] /Root" % (
        b"11" * 32,
        b"22" * 32,
    )
    (tmp_path / "short.pdf").write_bytes(whole.replace(b"/Root", lock))
    with pytest.raises(vk.InputError, match=r"short\.pdf is encrypted"):
        load()
