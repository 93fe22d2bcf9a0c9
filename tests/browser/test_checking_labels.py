import json

from playwright.sync_api import expect

from tests.browser.pages import button, cards, press


def test_a_sample_of_labels_is_checked_blind_by_key_and_corrects_the_shares(notebook):
    out = notebook.run("""
labeller = vk.chat_model(lambda request: "Reason: it misreads.\\nLabel: perception" if request.messages else "")
wrong = vk.score({number: "no" if number else "yes" for number in range(9)}, text_data(9))
causes = vk.label(wrong, labeller, labels=["perception", "knowledge"], progress=False)
vk.browse(causes)""")
    expect(out.locator(".vk-cause")).to_have_text(["perception"] * 8)
    cards(out).first.click()
    expect(out.locator(".vk-labelled")).to_contain_text("it misreads")
    out.get_by_label("Sample size").fill("4")
    button(out, "Check a sample").click()
    expect(out.locator(".vk-stage")).to_be_focused()
    expect(out.locator(".vk-cause, .vk-labelled")).to_have_count(0)
    with notebook.busy():
        press(out, "2", "2", "3")
    expect(out.locator(".vk-walk")).to_have_text("3 of 4 judged")
    press(out, "Control+z")
    expect(out.locator(".vk-walk")).to_have_text("2 of 4 judged")
    press(out, "1", "1")
    expect(out.locator(".vk-walk")).to_have_text("4 of 4 judged")
    printed = "import json; print(json.dumps(causes.rows.set_index('question_id')['label'][causes.sample(4)].tolist()))"
    assert json.loads(notebook.python(printed)) == ["knowledge", "knowledge", "perception", "perception"]
    button(out, "Leave the sample").click()
    share = notebook.python("print(format(causes.summary().at['knowledge', 'share'], '.1%'))")
    expect(out.locator(".vk-estimate", has_text="knowledge")).to_contain_text(share)
    expect(out.locator(".vk-plots .vk-bar .vk-label")).to_have_text(["perception", "knowledge"])
