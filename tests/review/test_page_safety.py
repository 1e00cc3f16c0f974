"""In Chromium: ordinary actions must not save a label that the user did not mean."""

import numpy as np
import pytest
from playwright.sync_api import expect
from review import page_driver as user
from review.scene import (
    get_frame_name,
    get_xyxy,
    list_labeled_frames,
    load_people,
    read_files,
    write_scene,
)

from rgbt_mpt.learning.data.review_log import ReviewLog

FRAME = get_frame_name(0)


@pytest.fixture(autouse=True)
def open_page(page, server, scene):
    server.start(scene)
    page.goto(server.address)
    user.wait_for_step_count(page, 0)


def test_box_drawn_over_a_neighbor_keeps_both_labels(page, server, scene):
    before = load_people(scene)[FRAME]
    user.open_frame(page, server, 0)
    user.drag(page, (83, 42), (103, 95))  # IoU 0.7 with the bystander, and starts inside it
    user.wait_for_step_count(page, 1)
    expected = sorted([*before, [83, 42, 103, 95]])
    np.testing.assert_allclose(load_people(scene)[FRAME], expected, atol=0.3)

    user.close_view(page)
    user.click_button(user.find_group_rows(page, scene, "bystander", 0)[0], "accept")
    user.wait_for_step_count(page, 2)
    np.testing.assert_allclose(load_people(scene)[FRAME], expected, atol=0.3)


def test_accepting_a_cluster_keeps_a_much_smaller_corrected_box(page, server, scene):
    user.open_frame(page, server, 0)
    user.select_box(page, (90, 70))
    user.drag_handle(page, "se", (-10, -35))
    user.wait_for_step_count(page, 1)
    user.close_view(page)
    cluster_row = user.find_group_rows(page, scene, "bystander", 0)[0]
    user.click_button(cluster_row, "accept")
    user.wait_for_step_count(page, 2)

    expected = [get_xyxy("walker", 0), [80, 40, 90, 60], get_xyxy("lamp", 0)]
    np.testing.assert_allclose(load_people(scene)[FRAME], expected, atol=0.3)
    outline = cluster_row.locator(f".crop[data-frame={FRAME}] rect.accepted")
    assert float(outline.get_attribute("height")) == pytest.approx(20, abs=0.3)


def test_accepting_a_cluster_keeps_a_rejected_track(page, scene):
    before = list_labeled_frames(scene, "bystander")
    cluster_row, track_row = user.find_group_rows(page, scene, "bystander", 0)
    user.open_tracks(page, cluster_row)
    assert page.locator("article").count() > 1
    user.click_button(track_row, "reject")
    user.wait_for_step_count(page, 1)
    user.close_view(page)
    user.click_button(cluster_row, "accept")
    user.wait_for_step_count(page, 2)

    assert list_labeled_frames(scene, "bystander") == before[5:]
    expect(cluster_row).to_contain_text("Mixed")
    expect(cluster_row).to_contain_text("5 decided separately")
    expect(cluster_row.locator("rect.rejected")).to_have_count(5)


def test_click_that_slips_by_two_pixels_changes_nothing(page, server, scene):
    before = load_people(scene)
    user.open_frame(page, server, 0)
    user.select_box(page, (90, 70))
    for x, y in (user.convert_to_screen(page, (90, 70)), user.find_handle_center(page, "se")):
        user.drag_on_screen(page, (x, y), (x + 2, y + 2))
    user.drag(page, (90, 70), (92, 72))
    user.drag(page, (60, 10), (62, 12))
    page.keyboard.press("u")  # It is queued behind any change, so its result is conclusive.
    expect(page.locator("#status")).to_have_text("Nothing to undo")
    assert load_people(scene) == before


def test_double_click_makes_one_decision(page, scene):
    page.locator("article [data-action=reject]").first.dblclick()
    user.wait_for_step_count(page, 1)
    expect(page.locator("article[data-state=rejected]")).to_have_count(1)
    assert len(ReviewLog(scene).steps) == 1


def test_held_key_makes_one_decision(page, scene):
    for _ in range(6):  # Every press after the first is a key repeat.
        page.keyboard.down("r")
    page.keyboard.up("r")
    user.wait_for_step_count(page, 1)
    assert len(ReviewLog(scene).steps) == 1

    page.keyboard.press("r")
    page.keyboard.press("r")
    user.wait_for_step_count(page, 3)
    expect(page.locator("article[data-state=rejected]")).to_have_count(3)


def test_key_does_not_decide_on_a_row_that_is_out_of_view(page, scene):
    page.locator("article").last.scroll_into_view_if_needed()
    page.keyboard.press("r")
    expect(page.locator("#status")).to_contain_text("Nothing decided")
    expect(page.locator("article").first).to_be_in_viewport()
    assert not ReviewLog(scene).steps


@pytest.mark.parametrize("is_restarted", [True, False])
def test_page_of_an_earlier_labeling_asks_to_reload(page, server, scene, is_restarted):
    write_scene(scene, range(2, 18), shift_px=0.5)
    if is_restarted:
        server.start(scene)
    before = read_files(scene)
    page.keyboard.press("r")
    expect(page.locator("#reload-dialog")).to_be_visible()
    assert read_files(scene) == before

    with page.expect_event("load"):
        user.click_button(page, "reload")
    user.wait_for_step_count(page, 0)
    page.keyboard.press("r")
    user.wait_for_step_count(page, 1)


def test_accepting_heads_inside_labels_adds_no_label(page, scene):
    before = load_people(scene)
    cluster_row = user.find_group_rows(page, scene, "head", 0)[0]
    crop = cluster_row.locator(f".crop[data-frame={FRAME}]")
    existing = crop.locator("rect.context")
    assert [existing.get_attribute(name) for name in ("y", "height")] == ["30", "70"]
    _, top, _, height = map(float, crop.locator("svg").get_attribute("viewBox").split())
    assert top < 30 and top + height > 100

    user.click_button(cluster_row, "accept")
    user.wait_for_step_count(page, 1)
    assert load_people(scene) == before
    expect(cluster_row).to_contain_text("inside other labels")


def test_edit_while_the_server_is_down_is_marked_and_can_be_retried(page, server, scene):
    before = load_people(scene)[FRAME]
    user.open_frame(page, server, 0)
    server.stop()
    user.drag(page, (50, 20), (66, 70))
    expect(page.locator("#error")).to_contain_text("1 change NOT SAVED")
    expect(page.locator("#frame rect.unsaved")).to_have_count(1)
    expect(page.locator("#frame text")).to_have_text("NOT SAVED")
    assert load_people(scene)[FRAME] == before

    user.drag(page, (105, 50), (120, 100))
    expect(page.locator("#error")).to_contain_text("2 changes NOT SAVED")
    page.keyboard.press("u")
    expect(page.locator("#frame rect.unsaved")).to_have_count(1)

    server.start(scene)
    user.click_button(page, "retry")
    user.wait_for_step_count(page, 1)
    expect(page.locator("#error")).to_be_hidden()
    expect(page.locator("#frame rect.unsaved")).to_have_count(0)
    expected = sorted([*before, [50, 20, 66, 70]])
    np.testing.assert_allclose(load_people(scene)[FRAME], expected, atol=0.3)
