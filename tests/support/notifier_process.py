"""Starts ``judder notify`` in a site, and builds the alarm changes that it reads."""

from judder.records.alarm import AlarmChange, compute_alarm_id, encode_alarm


def build_alarm_record(machine, episode, kind, condition="alarm", urgent=False):
    name = compute_alarm_id(machine, episode, kind, 0)
    record = AlarmChange(
        name, machine, episode, episode, kind, condition, "s", reason="RMS up 9 dB", urgent=urgent
    )
    return {"key": machine.encode(), "value": encode_alarm(record)}


def start_notifier(site, *urls, options=()):
    env = {"JUDDER_NOTIFY_URLS": " ".join(urls)}
    return site.start("notify", "--group", "500ms", *options, env=env)


def read_notified_keys(site):
    """Return the keys on the state topic, except the receivers' cursors."""
    return [record.key for record in site.read("state") if not record.key.endswith(b"/missed")]
