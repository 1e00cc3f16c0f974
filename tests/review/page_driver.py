"""User actions on the review page."""

from urllib.parse import urlencode

from playwright.sync_api import expect
from review.scene import find_row, get_frame_name

from rgbt_mpt.review.session import ReviewSession


def wait_for_step_count(page, count):
    expect(page.locator("#step-count")).to_have_text(f"Decisions saved: {count}")
    expect(page.locator("#status")).not_to_have_text("Saving")


def open_frame(page, server, index):
    page.goto(f"{server.address}#{urlencode({'frame': get_frame_name(index)})}")
    expect(page.locator("#frame-title")).to_contain_text(get_frame_name(index))


def find_group_rows(page, directory, name, index):
    """Return locators of the cluster and the track of the object `name` in frame `index`."""
    session = ReviewSession(directory)
    row = find_row(session, name, index)
    group_ids = session.index.clusters[row], session.index.tracks[row]
    return [page.locator(f"article[data-group='{group_id}']") for group_id in group_ids]


def click_button(parent, action):
    parent.locator(f"button[data-action={action}]:visible").first.click()


def open_tracks(page, cluster_row):
    click_button(cluster_row, "openTracks")
    expect(page.locator("#group-title")).to_contain_text("Tracks")


def close_view(page):
    """Return to the cluster list with the Close button."""
    click_button(page, "close")
    expect(page.locator("#group-title")).to_be_visible()
    expect(page.locator("#group-title")).to_have_text("Clusters")


def convert_to_screen(page, point):
    script = """(svg, [x, y]) => {
        const point = new DOMPoint(x, y).matrixTransform(svg.getScreenCTM());
        return [point.x, point.y];
    }"""
    return page.locator("#frame").evaluate(script, [float(value) for value in point])


def drag_on_screen(page, start, end):
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=3)
    page.mouse.up()


def drag(page, start, end):
    """`start` and `end` are in image pixels."""
    drag_on_screen(page, convert_to_screen(page, start), convert_to_screen(page, end))


def select_box(page, point):
    page.mouse.click(*convert_to_screen(page, point))
    expect(page.locator("#frame .selected")).to_have_count(1)


def find_handle_center(page, handle):
    bounds = page.locator(f"[data-handle={handle}]").bounding_box()
    return bounds["x"] + bounds["width"] / 2, bounds["y"] + bounds["height"] / 2


def drag_handle(page, handle, offset):
    """Move `handle` of the selected box by `offset` image pixels."""
    (x, y), origin = find_handle_center(page, handle), convert_to_screen(page, (0, 0))
    target = convert_to_screen(page, offset)
    drag_on_screen(page, (x, y), (x + target[0] - origin[0], y + target[1] - origin[1]))
