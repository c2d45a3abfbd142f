"""The slide keeps most of a small window, and no page runs off its side."""

import pytest
from playwright.sync_api import expect

from tests.browsing import href


@pytest.mark.parametrize(
    ("width", "height", "least_share"), [(1280, 640, 0.45), (768, 1024, 0.5), (390, 844, 0.3)]
)
def test_the_slide_has_room_and_a_card_leaves_the_legend_clear(
    page, visit, cohort, width, height, least_share
):
    visit(cohort / "slides")
    expect(page.locator(".spot").first).to_be_visible()
    page.set_viewport_size({"width": width, "height": height})
    page.keyboard.press("h")
    expect(page.locator(".card")).to_be_visible()
    pane, card, legend = (
        page.locator(f".viewer {part}").first.bounding_box()
        for part in (".pane", ".card", ".legend")
    )
    assert pane["width"] * pane["height"] > least_share * width * height
    assert card["x"] > legend["x"] + legend["width"] or card["y"] > legend["y"] + legend["height"]

    overflow = "main => main.scrollWidth - main.clientWidth"
    assert page.get_by_test_id("stMain").evaluate(overflow) == 0
    page.goto(href(page).replace("/?", "/slides?"))
    expect(page.locator(".worklist")).to_be_visible()
    assert page.get_by_test_id("stMain").evaluate(overflow) == 0
