from hypothesis import given
from hypothesis import strategies as st

from rgbt_mpt.following.goal_controller import (
    POSE_TIMEOUT_S,
    RETRY_DELAY_S,
    SERVER_TIMEOUT_S,
    GoalCommand,
    GoalController,
    GoalOutcome,
    GoalState,
)


def step(controller, now_s, has_pose=True, is_server_ready=True):
    if has_pose:
        controller.handle_pose(now_s)
    return controller.get_next_command(now_s, is_server_ready)


def create_active_controller():
    controller = GoalController()
    assert step(controller, 0) is GoalCommand.SEND
    controller.handle_acceptance(0)
    return controller


def test_no_goal_is_sent_without_a_pose_or_a_server():
    controller = GoalController()
    assert step(controller, 0, has_pose=False) is None
    assert step(controller, 1, is_server_ready=False) is None
    assert step(controller, 1 + POSE_TIMEOUT_S + 0.1, has_pose=False) is None


def test_loss_cancels_and_reacquisition_resumes_after_the_result():
    controller = create_active_controller()
    controller.handle_target_loss()
    assert step(controller, 0.1, has_pose=False) is GoalCommand.CANCEL
    assert step(controller, 0.2) is None
    controller.handle_outcome(GoalOutcome.CANCELED, 0.3)
    assert step(controller, 0.3) is GoalCommand.SEND and controller.failure is None


def test_pose_timeout_cancels_and_the_request_is_repeated():
    controller = create_active_controller()
    commands = [step(controller, now_s, has_pose=False) for now_s in (0.9, 1.1, 1.2, 1.7)]
    assert commands == [None, GoalCommand.CANCEL, None, GoalCommand.CANCEL]


def test_a_goal_that_is_accepted_after_the_loss_is_canceled():
    controller = GoalController()
    step(controller, 0)
    controller.handle_target_loss()
    assert step(controller, 0.1, has_pose=False) is None
    controller.handle_acceptance(0.2)
    assert step(controller, 0.2, has_pose=False) is GoalCommand.CANCEL


def test_cancellation_by_another_client_suspends_until_the_next_request():
    controller = create_active_controller()
    controller.handle_outcome(GoalOutcome.CANCELED, 1)
    assert step(controller, 60) is None
    controller.handle_follow_request()
    assert step(controller, 60) is GoalCommand.SEND


def test_an_aborted_goal_is_retried_after_a_delay():
    controller = create_active_controller()
    controller.handle_outcome(GoalOutcome.ABORTED, 1)
    assert step(controller, 1.1) is None and controller.failure is GoalOutcome.ABORTED
    assert step(controller, 1 + RETRY_DELAY_S) is GoalCommand.SEND


def test_a_silent_server_is_abandoned():
    controller = create_active_controller()
    controller.handle_feedback(3)
    assert step(controller, 3 + SERVER_TIMEOUT_S) is None
    assert step(controller, 3.1 + SERVER_TIMEOUT_S) is GoalCommand.ABANDON
    assert controller.failure is GoalOutcome.TIMED_OUT


@given(st.lists(st.sampled_from(["pose", "loss", "wait", "accept", *GoalOutcome]), max_size=60))
def test_at_most_one_goal_exists_and_none_stays_active_without_a_target(events):
    controller, has_goal, now_s = GoalController(), False, 0.0
    for event in events:
        now_s += 0.7 if event == "wait" else 0.05
        if event == "pose":
            controller.handle_pose(now_s)
        elif event == "loss":
            controller.handle_target_loss()
        elif event == "accept" and controller.state is GoalState.PENDING:
            controller.handle_acceptance(now_s)
        elif isinstance(event, GoalOutcome) and has_goal:
            controller.handle_outcome(event, now_s)
            has_goal = False
        command = controller.get_next_command(now_s, True)
        if command is GoalCommand.SEND:
            assert not has_goal and controller.has_target(now_s)
        has_goal = command is GoalCommand.SEND or (has_goal and command is not GoalCommand.ABANDON)
        assert controller.has_target(now_s) or controller.state is not GoalState.ACTIVE
