from playwright.sync_api import expect

from tests.browser.pages import button
from tests.made import HOSTILE_QUESTION


def test_roles_are_chosen_above_the_columns_and_the_call_is_copied(notebook):
    out = notebook.run("from vqakit.widgets.preview import preview; seen = preview(unclear_file('unclear')); seen")
    expect(out.locator(".vk-cell").nth(1)).to_have_text(HOSTILE_QUESTION)
    expect(out.locator(".vk-column-name").last).to_have_text("<u>notiz</u>")
    with notebook.busy():
        for column, role in [("frage", "question"), ("soll", "answers"), ("modell a", "prediction")]:
            out.get_by_label(f"Role of {column}").select_option(role)
        expect(button(out, "Copy")).to_be_disabled()
    expect(out.locator(".vk-accuracy")).to_contain_text("75.00%")
    expect(out.locator(".vk-first-rows img")).to_have_count(4)
    out.get_by_label("Role of modell b").select_option("prediction")
    expect(out.get_by_label("Role of modell a")).to_have_value("")
    notebook.page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    button(out, "Copy").click()
    expect(button(out, "Copied")).to_be_visible()
    call = notebook.page.evaluate("navigator.clipboard.readText()")
    assert notebook.python(f"print({call}.accuracy)") == "0.25"
    expect(out.locator(".vk-still")).to_contain_text("25.00%")
    assert out.locator("img:not([src^='data:']), script, u, mjx-container").count() == 0
