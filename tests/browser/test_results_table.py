from playwright.sync_api import expect

from tests.browser.pages import button, cards, menu, press
from tests.widgets.runs import write_step


def test_a_cell_opens_its_questions_and_a_heading_all_its_models(notebook):
    out = notebook.run("""
other = run.rescore()
other.name = "<img src=x onerror=alert(1)>"
(table := vk.results([run, other], by="answer_type"))""")
    cells = out.locator('.vk-results [data-kind="cell"]')
    expect(cells).to_have_count(8)
    expect(out.locator("table:visible")).to_have_count(1)
    expect(out.locator(".vk-results")).to_contain_text("<img src=x onerror=alert(1)>")
    for place, count in ((1, "688 of 2,181 questions"), (7, "872 of 2,181 questions")):
        cells.nth(place).click()
        expect(out.locator(".vk-count")).to_have_text(count)
    expect(out.locator(".vk-browser")).to_be_in_viewport(ratio=0.99)
    assert notebook.python("print(len(table.browser.rows))") == "872"
    cards(out).nth(1).click()
    chosen = cards(out).nth(1).get_attribute("data-id")
    button(out, "Beside the others").click()
    expect(out.locator(".vk-runs button")).to_have_count(2)
    expect(out.locator('.vk-card[aria-selected="true"]')).to_have_attribute("data-id", chosen)
    out.locator('[data-kind="column"]').first.click()
    expect(out.locator(".vk-count")).to_have_text("2,181 questions")
    menu(out).get_by_label("only one right").select_option("only sample right")
    expect(out.locator(".vk-count")).to_have_text("0 of 2,181 questions")
    expect(out.locator(".vk-still")).to_contain_text("only sample right")


def test_a_tables_columns_sort_and_its_caption_is_folded(notebook):
    out = notebook.run("""
scores = {"middle": [1, 0, 1, 0], "best": [1, 1, 1, 0], "worst": [0, 0, 1, 0]}
vk.results({name: run_scoring(own) for name, own in scores.items()})""")
    names = out.locator(".vk-results tbody th")
    for order in (["best", "middle", "worst"], ["worst", "middle", "best"], ["middle", "best", "worst"]):
        out.locator(".vk-sorter").click()
        expect(names).to_have_text(order)
    expect(out.locator(".vk-caption p")).to_be_hidden()
    expect(out.locator(".vk-caption p")).to_contain_text("95% intervals")


def test_the_curves_follow_the_folder_and_a_click_or_a_drag_opens_questions(notebook):
    out = notebook.run("vk.checkpoints('training', wait=True)")
    expect(out.locator(".vk-curves .vk-title")).to_have_text("0 checkpoints")
    for step, right in ((100, [0, 1]), (200, [0, 2, 3]), (300, [0, 2, 3, 4])):
        write_step(notebook.path.with_name("training"), step, right)
    expect(out.locator(".vk-curves .vk-title")).to_have_text("3 checkpoints of tuned")
    chart = out.locator(".vk-curves .vk-chart")
    width = chart.bounding_box()["width"]
    chart.click(position={"x": width / 2, "y": 100})
    expect(out.locator(".vk-accuracy")).to_contain_text("Accuracy 50.00%")
    chart.drag_to(chart, source_position={"x": width - 30, "y": 100}, target_position={"x": 60, "y": 100})
    expect(out.locator(".vk-browser .vk-title")).to_have_text("From step 100 to step 300")
    expect(cards(out)).to_have_count(4)
    button(out, "forgotten").click()
    expect(cards(out)).to_have_count(1)
    cards(out).click()
    expect(out.locator(".vk-course .vk-line")).to_have_text(["100yes✓", "200 to 300no✗"])
    out.get_by_label("Curves by").select_option("kind")
    expect(out.locator(".vk-curves .vk-legend span")).to_have_text(["a", "b"])
    chart.focus()
    press(out, "End", "ArrowDown", "Enter")
    expect(out.locator(".vk-chips .vk-chip")).to_have_text(["kind: b×"])


def test_a_change_opens_what_broke_with_both_images(notebook):
    out = notebook.run("""
some = data.sample(200)
vk.results([vk.validate(model, each, progress=False) for each in (some, some.vary(vk.conditions.blur(6)))])""")
    out.locator('[data-kind="change"]').click()
    expect(button(out, "broken")).to_have_attribute("aria-pressed", "true")
    assert out.locator(".vk-tally").nth(2).text_content() == out.locator(".vk-count").text_content().split()[0]
    expect(out.locator(".vk-side h4")).to_have_text(["plain", "blur(6)"])
    plain, blurred = out.locator(".vk-side img").evaluate_all("all => all.map((image) => image.src)")
    assert plain != blurred
    expect(out.locator(".vk-side").last.locator(".vk-right")).to_have_count(0)
    expect(out.locator(".vk-runs .vk-caveat")).to_have_text(["subset", "subset"])
