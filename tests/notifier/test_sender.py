"""Which messages a sender builds from alarm changes, on a simulated clock."""

import pytest
from msgspec.structs import replace

from judder.errors import JudderError
from judder.notifier.alarm_notices import AlarmNotices
from judder.notifier.message import NotificationMessage
from judder.notifier.sender import NotificationSender
from judder.records.alarm import AlarmChange


def build_change(machine, episode, kind, condition):
    name = f"{machine}{episode}-{kind}"
    return AlarmChange(name, machine, episode, episode, kind, condition, "s", reason=name)


class SenderHarness:
    def __init__(self, **options):
        self.now, self.is_up, self.messages, self.attempts = 0, True, [], []
        self.alarm_notices = AlarmNotices()
        self.sender = NotificationSender(
            "a receiver", self.send, lambda due: NotificationMessage(due, ""), 10, **options
        )

    def send(self, message):
        self.attempts.append((self.now, message.id))
        if not self.is_up or message.notices[0].machine == "unknown":
            raise JudderError("the receiver is down")
        self.messages.append(
            [item.id for notice in message.notices for item in notice.missed or [notice]]
        )

    def run(self, *changes, seconds=15):
        """Apply ``changes``, advance the clock, and return the notice ids of each new message."""
        self.messages = []
        for change in changes:
            self.alarm_notices.add_change(change, 0)
        self.sender.missed.add(self.alarm_notices.take_ended_alarms())
        for _ in range(seconds):
            self.sender.discard_known_alarms(self.alarm_notices.get_notice)
            self.sender.send_due_notices([notice for notice, _ in self.alarm_notices], self.now)
            self.sender.collect_result(self.now, timeout=60)
            self.now += 1
        return self.messages


@pytest.fixture
def harness():
    return SenderHarness()


def test_each_level_of_an_episode_and_its_end_are_notified_once(harness):
    assert harness.run(build_change("a", 1, "raised", "watch")) == [["a1-raised"]]
    assert harness.run(build_change("a", 1, "escalated", "alarm")) == [["a1-escalated"]]
    assert harness.run(build_change("a", 1, "acknowledged", "alarm")) == []
    assert harness.run(build_change("a", 1, "eased", "watch")) == []
    assert harness.run(build_change("a", 1, "escalated again", "alarm")) == []
    assert harness.run(build_change("a", 1, "cleared", "ok")) == [["a1-cleared"]]
    assert harness.sender.notified == {}
    assert harness.run(build_change("a", 2, "raised", "watch")) == [["a2-raised"]]


def test_an_alarm_that_turns_urgent_is_notified_again_although_it_was_acknowledged(harness):
    harness.run(
        build_change("a", 1, "raised", "alarm"), build_change("a", 1, "acknowledged", "alarm")
    )
    urgent = replace(build_change("a", 1, "escalated", "alarm"), urgent=True)
    assert harness.run(urgent) == [["a1-escalated"]]
    [(notice, _)] = harness.alarm_notices
    assert not notice.acknowledged
    assert NotificationMessage([notice], "").title == "Judder: Urgent alarm: a"
    assert harness.run(replace(urgent, id="ack", change="acknowledged")) == []
    assert harness.run(build_change("a", 1, "eased", "alarm")) == []


def test_changes_repeated_after_a_worker_crash_send_nothing(harness):
    log = [build_change("a", 1, "raised", "alarm"), build_change("a", 1, "cleared", "ok")]
    log.append(build_change("a", 2, "raised", "alarm"))
    assert [len(harness.run(change)) for change in log + log] == [1, 1, 1, 0, 0, 0]


def test_alarms_are_grouped_and_a_steady_stream_does_not_delay_their_message(harness):
    sent = [
        harness.run(build_change(f"m{index:02}", 1, "raised", "alarm"), seconds=1)
        for index in range(22)
    ]
    assert [(second, len(messages[0])) for second, messages in enumerate(sent) if messages] == [
        (10, 11),
        (21, 11),
    ]


def test_many_alarms_are_notified_once_in_messages_of_bounded_size(harness):
    messages = harness.run(
        *(build_change(f"m{index}-", 1, "raised", "alarm") for index in range(1200)), seconds=60
    )
    assert [len(ids) for ids in messages] == [500, 500, 200]
    assert len({name for ids in messages for name in ids}) == 1200


def test_retries_back_off_with_one_id_and_report_alarms_that_ended_meanwhile(harness):
    harness.is_up = False
    harness.run(build_change("a", 1, "raised", "alarm"), seconds=200)
    assert harness.attempts == [
        (second, "a1-raised") for second in (10, 11, 13, 17, 25, 41, 73, 133, 193)
    ]
    harness.run(
        build_change("b", 1, "raised", "alarm"), build_change("a", 1, "acknowledged", "alarm")
    )
    harness.is_up = True
    assert harness.run(build_change("b", 1, "cleared", "ok"), seconds=200) == [
        ["a1-raised", "b1-cleared"]
    ]


def test_an_urgent_step_that_was_not_sent_is_reported_once_after_the_episode(harness):
    harness.run(build_change("a", 1, "raised", "watch"))
    urgent = replace(build_change("a", 1, "escalated", "alarm"), urgent=True)
    ending = build_change("a", 1, "eased", "alarm"), build_change("a", 1, "cleared", "ok")
    harness.is_up = False
    harness.run(urgent, *ending)
    assert [alarm.urgent for alarm in harness.sender.missed.pending] == [True]
    harness.is_up = True
    assert harness.run(seconds=100) == [["a1-cleared", "a1-cleared"]]


def test_a_per_alarm_message_that_is_always_rejected_blocks_no_other():
    harness = SenderHarness(is_per_alarm=True)
    changes = [build_change(name, 1, "raised", "alarm") for name in ("a", "unknown", "z")]
    assert harness.run(*changes) == [["a1-raised"], ["z1-raised"]]
