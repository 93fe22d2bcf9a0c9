from playwright.sync_api import expect


def test_a_cell_opens_its_questions_and_a_heading_all_its_models(notebook):
    out = notebook.run("""
other = run.rescore()
other.name = "<img src=x onerror=alert(1)>"
vk.results([run, other], by="answer_type")""")
    cells = out.locator('.vk-results [data-kind="cell"]')
    expect(cells).to_have_count(8)
    expect(out.locator("table:visible")).to_have_count(1)
    expect(out.locator(".vk-results")).to_contain_text("<img src=x onerror=alert(1)>")
    for place, count in ((1, "688 of 2,181 questions"), (7, "872 of 2,181 questions")):
        cells.nth(place).click()
        expect(out.locator(".vk-count")).to_have_text(count)
    out.locator('[data-kind="column"]').first.click()
    out.get_by_label("only one right").select_option("only sample right")
    expect(out.locator(".vk-count")).to_have_text("0 of 2,181 questions")
    expect(out.locator(".vk-still")).to_contain_text("only sample right")
