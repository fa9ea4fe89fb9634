"""What a developer is told on getting a guard or a composite wrong in Python."""

import pytest

import septum
from septum import guards
from septum.engine.guards.stops import HardStop


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: guards.Budget(100), "Budget takes its options by name. They are seconds, steps"),
        (lambda: guards.Budget(step=100), "Did you mean steps"),
        (lambda: guards.LoopGuard(zebra=1), "It takes reads, writes"),
        (lambda: septum.composite("month"), "takes a function, and options by name"),
        (lambda: septum.composite(lambda month: 0, lease="3"), "lease must be a number"),
        (lambda: septum.composite(lambda month: 0, key="m"), "no argument 'm'. It takes month"),
    ],
)
def test_a_wrong_option_is_refused_with_the_right_one(mistake, message):
    with pytest.raises(septum.Refused, match=message):
        mistake()


@pytest.mark.parametrize("history", ["hello", {"role": "user"}, ["hello"]])
def test_what_is_no_list_of_messages_is_refused(guarded, history):
    with pytest.raises(septum.Refused, match="history is a"):
        guards.check_history(history, engine=guarded(guards.History()))


@pytest.mark.parametrize(("run", "typed"), [("night-7", "night-7"), ("a; b", "RUN"), ("--end", "RUN")])
def test_a_hard_stop_gives_a_command_that_is_safe_to_paste(run, typed):
    assert HardStop.of(run, "budget", "spent").details["command"].startswith(f"septum guards release {typed} (")
