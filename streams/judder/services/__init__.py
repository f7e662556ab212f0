"""The use cases that the command line, the console and the notifier share, each implemented once.

An interface parses its input, calls one of these modules, and formats the result.

- ``machine_conditions``, ``fleet_status``: the current condition of each machine. Both apply the
  rule ``judder.records.urgency.derive_machine_condition``.
- ``open_alarms``, ``alarm_history``, ``alarms``, ``work_list``: alarms, and how they were handled.
- ``operator_actions``: acknowledging, snoozing and closing an alarm, and the other events.
- ``coverage``: the blind spots that keep a machine from being monitored.
- ``waveforms``, ``waveform_export``, ``window_analysis``, ``signals``, ``trends``: the data behind
  a result.
- ``rejections``, ``stream_status``: rejected records, workers and lag.
- ``live``: the state of a site, which the console keeps current in background threads.
- ``details``, ``period_report``: the contents of the console's detail pages and of its report.
"""
