"""In Chromium: the frame view, the history and the page's explanations."""

import shlex
import subprocess
import sys

import numpy as np
from playwright.sync_api import expect
from review import page_driver as user
from review.scene import (
    EMPTY_FRAME,
    FRAME_COUNT,
    find_label_path,
    get_frame_name,
    list_labeled_frames,
    load_people,
)


def test_missed_person_is_found_drawn_moved_and_deleted(page, server, scene):
    server.start(scene)
    frame = get_frame_name(EMPTY_FRAME)
    page.goto(server.address)
    user.click_button(page, "showFrames")
    expect(page.locator("#frame-title")).to_have_text(f"1 of {FRAME_COUNT}: {frame}")
    expect(page.locator("#frames li").first).to_contain_text("0 labels, 3 more in nearby frames")

    user.drag(page, (40, 100), (17, 30))
    user.wait_for_step_count(page, 1)
    user.select_box(page, (25, 60))
    user.drag(page, (25, 60), (0, 70))  # The border stops it after 17 px.
    user.wait_for_step_count(page, 2)
    user.select_box(page, (10, 60))
    user.drag_handle(page, "n", (30, -10))
    user.wait_for_step_count(page, 3)
    np.testing.assert_allclose(load_people(scene)[frame], [[0, 30, 23, 110]], atol=0.3)

    user.select_box(page, (10, 60))
    user.click_button(page, "reject")
    user.wait_for_step_count(page, 4)
    assert load_people(scene)[frame] == [] and not page.locator("#frame rect").count()
    user.click_button(page, "undo")
    expect(page.locator("#status")).to_have_text(f"Undone: delete a box in frame {frame}")
    assert len(load_people(scene)[frame]) == 1

    user.open_frame(page, server, 0)
    user.select_box(page, (138, 20))
    page.keyboard.press("t")
    user.wait_for_step_count(page, 4)
    assert list_labeled_frames(scene, "lamp")[0] == 5


def test_back_and_reload_keep_the_position(page, server, scene):
    server.start(scene)
    page.goto(server.address)
    current_row, title = page.locator("article[aria-current=true]"), page.locator("#frame-title")
    cluster_row, track_row = user.find_group_rows(page, scene, "bystander", 12)
    user.open_tracks(page, cluster_row)
    track_row.locator(f".crop[data-frame={get_frame_name(12)}]").click()
    expect(page.locator("#frame .selected")).to_have_attribute("x", "80")

    page.locator("#frame-order").select_option("name")
    expect(title).to_have_text(f"13 of {FRAME_COUNT}: {get_frame_name(12)}")
    page.keyboard.press("ArrowRight")
    user.click_button(page, "next")
    user.click_button(page, "previous")
    expect(title).to_contain_text(get_frame_name(13))
    page.reload()
    expect(title).to_have_text(f"14 of {FRAME_COUNT}: {get_frame_name(13)}")

    page.go_back()
    expect(current_row.and_(track_row)).to_be_in_viewport()
    page.reload()
    expect(current_row.and_(track_row)).to_be_in_viewport()
    page.go_back()
    expect(page.locator("#group-title")).to_have_text("Clusters")
    expect(current_row.and_(cluster_row)).to_be_in_viewport()


def test_review_command_shows_user_text_as_text_at_any_width(page, scene):
    directory = scene.rename(scene.with_name("my <b>data & 'set'"))
    name = "<img src=x> & 'é' #1?"
    for path in list(directory.rglob(f"{get_frame_name(0)}.*")):
        path.rename(path.with_stem(name))
    command = [sys.executable, "-m", "rgbt_mpt", "review", directory]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            page.goto(process.stdout.readline().split()[1])
            expect(page.locator("#directory")).to_have_text(str(directory))
            arguments = shlex.split(page.locator("#train-command").inner_text())
            assert arguments == ["./run", "train", str(directory), "-o", "model"]
            for key, selector in (("c", "#groups"), ("f", "#frame")):
                page.keyboard.press(key)
                for width in (700, 1400):
                    page.set_viewport_size({"width": width, "height": 800})
                    expect(page.locator(selector)).to_be_in_viewport()
                    expect(page.locator("#legend")).to_be_in_viewport(ratio=1)
                    assert page.locator("main").evaluate("main => main.scrollWidth") <= width
            page.locator("#frames").get_by_text(name).click()
            expect(page.locator("#frame-title")).to_contain_text(name)
            page.keyboard.press("b")
            page.keyboard.press("Delete")
            expect(page.locator("#status")).to_have_text(f"Saved: delete a box in frame {name}")
        finally:
            process.terminate()
    assert len(load_people(directory)[name]) == 2
    assert len(find_label_path(directory, 1).read_text().splitlines()) == 3
