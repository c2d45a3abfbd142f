"""A patient's slides, two readers of one slide, and what a blind reader's browser is sent."""

import re
from dataclasses import replace

import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.browsing import (
    address,
    downloaded,
    drag,
    go_to,
    href,
    new_page,
    pick,
    read_as,
    wait_until,
)
from tests.drawing import PINK, PURPLE, draw, write_slide
from tests.models import write_colour_model
from tests.regions import region
from tests.store.test_reviews import REVIEW
from tpmil.store.annotations import add_annotations
from tpmil.store.reviews import save_review

SHEET = "slide_id,case_id,label\na,P1,Label-of-a\nb,P1,Label-of-b\nc,P2,Label-of-c\n"


@pytest.fixture
def listed(page, visit, tmp_path, request):
    """The worklist of three slides that nobody has reviewed. Only b has tumour."""
    for number, (name, colour) in enumerate({"a": PURPLE, "b": PINK, "c": PURPLE}.items()):
        seed = [*request.node.name.encode(), number]
        pixels = draw((256, 256), blobs=[(0.5, 0.5, 2, colour)], seed=seed)
        write_slide(tmp_path / "scans" / f"{name}.tiff", pixels)
    (tmp_path / "sheet.csv").write_text(SHEET)
    model = write_colour_model(tmp_path / "colours.safetensors")
    visit(tmp_path / "scans", "slides", model, tmp_path / "sheet.csv")
    expect(page.locator(".worklist .name")).to_have_text(["a", "b", "c"])
    settle(page)
    return page


def settle(page):
    expect(page.locator("[data-test-script-state=notRunning]")).to_be_attached()


def shows(page, name):
    expect(page.locator(".viewer .caption")).to_contain_text(f"{name} · ")
    expect(page.locator(".pane[aria-busy=false]").first).to_be_visible()
    settle(page)


def answer(page, label, note=""):
    page.get_by_role("tab", name="Review").click()
    page.locator("[data-answer=other]").click()
    page.get_by_label("The right class").fill(label)
    page.get_by_label("Note").fill(note)
    page.get_by_role("button", name="Save review").click()
    expect(page.get_by_text("This is your saved review.")).to_be_visible()


def test_a_patients_slides_are_combined_and_two_readers_must_agree(browser, listed):
    page = listed
    page.locator(".worklist button").first.click()
    expect(page.locator(".case button .small")).to_have_text(["Normal", "Not analysed"])
    expect(page.locator(".together")).to_contain_text("Combined so far: Normal")
    expect(page.locator(".case-notes")).to_contain_text("Not analysed yet: 1 slide")
    settle(page)
    page.get_by_role("button", name="Analyse the other slide").click()
    expect(page.locator(".together")).to_contain_text("Combined: Tumour")
    settle(page)
    page.locator(".case button").last.click()
    expect(page.locator(".verdict h2")).to_have_text("Tumour")
    read_as(page, "Dr. Ng")
    answer(page, "Carcinoid", "Nests.")
    expect(page.get_by_role("button", name="Save review")).to_be_disabled()

    # A link does not carry the name, and the second reader's form is blank.
    other = new_page(browser)
    other.goto(href(page))
    expect(other.locator(".reviews")).to_contain_text("Nests.")
    for field in "Your name", "Note":
        expect(other.get_by_label(field)).to_have_value("")
    other.get_by_label("Your name").fill("Dr Roy")
    answer(other, "Thymoma")
    expect(
        other.get_by_text("disagree on this slide, between Carcinoid and Thymoma")
    ).to_be_visible()
    page.reload()
    expect(page.get_by_label("The right class")).to_have_value("Carcinoid")
    expect(page.get_by_label("Note")).to_have_value("Nests.")

    go_to(other, "Slides")
    pick(other, "Review", "Readers disagree")
    other.keyboard.press("Escape")
    expect(other.locator(".worklist .name")).to_have_text(["b"])
    expect(other.locator(".worklist .readers")).to_have_text("Dr Roy: Thymoma; Dr. Ng: Carcinoid")
    sheet = pd.read_csv(downloaded(other, "Reviews as a label sheet"), keep_default_na=False)
    assert sheet[["slide_id", "label", "verdict"]].to_numpy().tolist() == [["b", "", "disputed"]]
    go_to(other, "Train")
    other.get_by_text("The reviews", exact=True).click()
    expect(other.get_by_text("Left out until their readers agree: b.")).to_be_visible()

    read_as(page, "dr ng")
    answer(page, "Thymoma")
    expect(page.locator(".dispute")).to_be_hidden()
    other.reload()
    expect(other.get_by_text("The reviews of 1 slide serve as the sheet.")).to_be_visible()
    other.close()


class Traffic:
    """Every HTTP response and websocket frame that a tab receives."""

    def __init__(self, page):
        self.received = []
        page.route("**/*", self._fetch)
        page.on("websocket", lambda line: line.on("framereceived", self._frame))

    def _fetch(self, route):
        """A browser drops the bodies of responses at each reload, so they are copied in passing."""
        response = route.fetch(max_retries=3)
        self.received.append(response.body())
        if route.request.is_navigation_request():  # A copied page may not open a local socket.
            route.continue_()
        else:
            route.fulfill(response=response)

    def _frame(self, payload):
        self.received.append(payload if isinstance(payload, bytes) else payload.encode())

    def holds(self, secrets):
        return {name for name, text in secrets.items() if any(map(text.search, self.received))}


def tour(page, url, traffic, name):
    """Each tab of the Viewer, a region, a download, another slide, Back, a reload and the list."""
    page.goto(url)
    shows(page, "a")
    for tab in page.locator(".st-key-side").get_by_role("tab").all():
        tab.click()
        settle(page)
    page.get_by_role("tab", name="Export").click()
    traffic.received.append(downloaded(page, "Regions (GeoJSON)").read_bytes())
    read_as(page, name)
    settle(page)
    page.get_by_role("button", name="Draw a region").click()
    expect(page.get_by_label("Class of new regions")).to_be_visible()
    with page.expect_response(re.compile(r"/regions/\d+")):
        drag(page, (400, 350), (600, 350), (600, 500))
    page.keyboard.press("Escape")
    first = address(page)["slide"]
    page.locator(".case button").last.click()
    shows(page, "b")
    wait_until(lambda: address(page)["slide"] != first)
    page.go_back()
    shows(page, "a")
    page.reload()
    shows(page, "a")
    go_to(page, "Slides")
    expect(page.locator(".worklist .name")).to_have_count(3)


def test_a_blind_reader_is_sent_nothing_that_is_hidden(app, browser, listed, tmp_path, monkeypatch):
    monkeypatch.setenv("TPMIL_HOME", str(app.home))
    for name in "abc":
        review = replace(
            REVIEW, reviewer="Dr Elsewhere", label="Their-class", note=f"Note-on-{name}"
        )
        save_review(slide := tmp_path / "scans" / f"{name}.tiff", review)
        add_annotations(slide, [region(f"Mark-on-{name}", 8, 8, 171, 93, author="Dr Drawer")])
    listed.get_by_role("button", name="Analyse all").click()
    expect(listed.locator(".prediction")).to_have_text(["Normal", "Tumour", "Normal"])
    pick(listed, "Sort by", "prediction")
    expect(listed.locator(".worklist .name")).to_have_text(["a", "c", "b"])
    keys = [re.search(r"api/(\w+)/", each.get_attribute("src"))[1] for each in pictures(listed)]
    listed.locator(".worklist button").first.click()
    wait_until(lambda: "order" in address(listed))
    url = href(listed)
    patterns = {
        "verdict": r"(Normal|Tumour)(, |</h2>|</span>)|\"prediction\": ?\"\w",
        "map and hotspots": r'"(corners|strips|attention)": ',
        "address of a map": "|".join(keys),
        "result of the case": "Combined",
        "label": "Label-of-",
        "other reader": "Dr Elsewhere",
        "their class": "Their-class",
        "their note": "Note-on-",
        "their region": "Mark-on-",
        "its author": "Dr Drawer",
        "its outline": r"171(\.0)?, ?93",
        "a region's figures": '"(name|heading)": "(Share of attention|Without this region)"',
    }
    secrets = {name: re.compile(pattern.encode()) for name, pattern in patterns.items()}

    sighted = new_page(browser)
    traffic = Traffic(sighted)
    tour(sighted, url, traffic, "Dr Sighted")
    assert traffic.holds(secrets) == set(secrets)
    sighted.unroute_all(behavior="ignoreErrors")
    sighted.close()

    page = new_page(browser)
    traffic = Traffic(page)
    tour(page, f"{url}&blind=1", traffic, "Dr Blind")
    for title in "Feature space", "Prototypes", "Train", "Evaluation":
        go_to(page, title)
        wait_until(lambda: title.lower().replace(" ", "_") in href(page))  # noqa: B023
        expect(page.get_by_text("Hidden while you read blind")).to_be_visible()
        settle(page)
    page.goto(url)  # The browser remembers, and the order in this link is not followed.
    shows(page, "a")
    page.keyboard.press("n")
    shows(page, "b")
    assert traffic.holds(secrets) == set()

    # Saving shows this slide, and still nothing of the others or of the case.
    answer(page, "Carcinoid")
    expect(page.locator(".reviews article").first).to_contain_text("Labelled Carcinoid Blind")
    expect(page.locator(".reviews")).to_contain_text("Note-on-b")
    expect(page.locator(".spot").first).to_be_visible()
    expect(page.locator(".case button .small")).to_have_text(["Not read yet", "Tumour"])
    page.get_by_role("tab", name="Regions").click()
    expect(page.locator(".region-list")).to_contain_text("Mark-on-b")
    settle(page)
    page.keyboard.press("n")
    shows(page, "c")
    go_to(page, "Slides")
    expect(page.get_by_text("You have read 1 of 3.")).to_be_visible()
    (tmp_path / "sheet.csv").write_text(f"{SHEET}a,P1,Label-of-c\n")  # The warning quotes both.
    page.reload()
    expect(page.get_by_text("The reason shows when Blind is off.")).to_be_visible()
    unread = rf"Combined|Normal(, \W?\d|</h2>)|(Label-of|Note-on|Mark-on)-[ac]|{keys[0]}|{keys[1]}"
    assert not traffic.holds({"unread": re.compile(unread.encode())})
    page.unroute_all(behavior="ignoreErrors")

    # The switch holds for the browser's other tabs too.
    with page.expect_popup() as popup:
        page.evaluate("void open(location.href)")
    popup.value.get_by_role("switch", name="Blind", checked=True).click()
    expect(page.locator(".worklist .prediction")).to_have_count(3)
    expect(page.get_by_role("alert").first).to_contain_text("Label-of-a")
    every = pd.read_csv(downloaded(page, "Every review"))
    assert every[every.blind][["slide_id", "reviewer"]].to_numpy().tolist() == [["b", "Dr Blind"]]
    page.close()


def pictures(page):
    return page.locator(".worklist img").all()
