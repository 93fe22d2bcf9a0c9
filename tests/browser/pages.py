"""Finding things in a cell's output."""


def button(out, name):
    return out.get_by_role("button", name=name, exact=True)


def menu(out):
    """The menu of filters, opened."""
    if not out.locator(".vk-menu").is_visible():
        button(out, "Filters").click()
    return out.locator(".vk-menu")


def cards(out):
    return out.locator(".vk-gallery .vk-card")


def question(out):
    return out.locator(".vk-detail h3")


def note(out):
    return out.get_by_label("Note", exact=True)


def press(out, *keys):
    for key in keys:
        out.page.keyboard.press(key)


def inside(part, pane):
    inner, outer = part.bounding_box(), pane.bounding_box()
    return outer["y"] <= inner["y"] and inner["y"] + inner["height"] <= outer["y"] + outer["height"]
