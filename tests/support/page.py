"""What a user does on the page."""

from playwright.sync_api import expect


def box(page):
    return page.get_by_label("Message", exact=True)


def type_in(page, text, key="Enter"):
    box(page).fill(text)
    box(page).press(key)


def sees(page, text):
    expect(page.locator("main")).to_contain_text(text)


def button(where, name):
    return where.get_by_role("button", name=name, exact=True)


def click(where, name):
    button(where, name).click()


def choose(page, label):
    page.get_by_role("dialog").get_by_role("button", name=label).click()


def double_click(target, between):
    """At one spot. `between` waits until the first half has put something else there."""
    mouse, spot = target.page.mouse, target.bounding_box()
    mouse.move(spot["x"] + spot["width"] / 2, spot["y"] + spot["height"] / 2)
    for count in (1, 2):
        mouse.down(click_count=count)
        mouse.up(click_count=count)
        between()


def session_on(page, server):
    page.wait_for_url("**/#session=*")
    return server.session(page.url.rpartition("=")[2])
