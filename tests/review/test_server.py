import pytest
from review.scene import get_frame_name, load_people, read_files, write_scene

from rgbt_mpt.errors import BadInputError
from rgbt_mpt.learning.data.labels import VETOED_SCORE
from rgbt_mpt.review.server import REVISION_HEADER, create_app, review_labels

DRAWN_BOX = {"frame": get_frame_name(0), "id": "user-1", "is_person": True, "xyxy": [1, 1, 9, 20]}


def create_client(directory):
    client = create_app(directory).test_client()
    key = f"HTTP_{REVISION_HEADER.upper().replace('-', '_')}"
    client.environ_base[key] = client.get("/api/groups").json["revision"]
    return client


def test_other_origins_and_invalid_requests_change_nothing(scene):
    client, before = create_client(scene), read_files(scene)

    def post_box(**changes):
        return client.post("/api/decide-box", json=DRAWN_BOX | changes)

    responses = [
        (400, client.get("/api/groups", headers={"Host": "other.test"})),
        (403, client.get("/api/groups", headers={"Sec-Fetch-Site": "cross-site"})),
        (403, client.post("/api/undo", json={}, headers={"Origin": "http://other.test"})),
        (415, client.post("/api/undo", data="{}")),
        (409, client.post("/api/decide-box", json=DRAWN_BOX, headers={REVISION_HEADER: ""})),
        (404, client.get("/static/../server.py")),
        (404, client.get("/frame.png?frame=../dataset")),
        (400, client.get(f"/crop.png?frame={get_frame_name(0)}&x=0&y=0&width=0&height=9")),
        (400, post_box(xyxy=[9, 9, 1, 1])),
        (400, post_box(xyxy=[200, 0, 220, 50])),
        (404, post_box(frame="other")),
        (404, post_box(id="0123abcd")),
        (404, client.post("/api/decide-group", json={"scope": "track", "id": 999, "is_person": 0})),
    ]
    for expected_status, response in responses:
        assert response.status_code == expected_status and response.json["error"]
    assert read_files(scene) == before


def test_repeated_request_saves_one_step(scene):
    client = create_client(scene)
    descriptions = [client.post("/api/decide-box", json=DRAWN_BOX).json for _ in range(2)]
    assert descriptions == [
        {"description": f"draw a box in frame {get_frame_name(0)}"},
        {"description": None},
    ]


def test_two_servers_keep_each_others_decisions(scene):
    first, second = create_client(scene), create_client(scene)
    first.post("/api/decide-box", json=DRAWN_BOX)
    second.post("/api/decide-box", json=DRAWN_BOX | {"id": "user-2", "xyxy": [50, 1, 60, 20]})
    assert first.get("/api/groups").json["step_count"] == 2
    assert len(load_people(scene)[get_frame_name(0)]) == 5


def test_labels_are_listed_by_ascending_score_before_ignored_boxes(scene):
    groups = create_client(scene).get("/api/groups").json["groups"]
    scores = [round(group["score"], 2) for group in groups]
    assert list(dict.fromkeys(scores)) == [0.45, 0.7, 0.9, 0.2]


def test_vetoed_boxes_are_listed_last_and_can_be_accepted(tmp_path):
    write_scene(tmp_path / "scene", [0], scores={"bystander": VETOED_SCORE})
    client = create_client(tmp_path / "scene")
    groups = client.get("/api/groups").json["groups"]
    assert [group["role"] for group in groups] == ["label", "ignored", "background"]
    body = {"scope": "cluster", "id": groups[-1]["id"], "is_person": True}
    client.post("/api/decide-group", json=body)
    assert len(load_people(tmp_path / "scene")[get_frame_name(0)]) == 3


def test_dataset_without_boxes_can_be_labeled(tmp_path):
    write_scene(tmp_path / "empty", range(2), names=())
    client = create_client(tmp_path / "empty")
    assert client.get("/api/groups").json["groups"] == []
    client.post("/api/decide-box", json=DRAWN_BOX)
    assert client.get("/api/frames").json["frame"]["boxes"][0]["state"] == "accepted"


def test_port_out_of_range_is_refused(scene):
    with pytest.raises(BadInputError, match="port is 70000"):
        review_labels(scene, 70000)
