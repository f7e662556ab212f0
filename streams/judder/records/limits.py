"""The documented limits on the records that Judder accepts."""

# Per record.
MAX_RECORD_BYTES = 900_000
MIN_SAMPLES = 256
MAX_SAMPLES = 200_000
MIN_LINES = 64  # of a spectrum
MAX_LINES = 200_000
MIN_RATE = 1.0  # Hz
MAX_RATE = 10_000_000.0
MAX_SAMPLE_MAGNITUDE = 1e12  # distance from the window's mean, in g, mm/s or raw units
MAX_NAME_LENGTH = 128
MAX_NOTE_LENGTH = 1_000
MAX_CLOCK_LEAD = 600 * 1_000_000_000  # ns by which a record's time may exceed its append time
MAX_SNOOZE_DURATION = 366 * 86_400 * 1_000_000_000  # ns

# Per machine.
# A closure that follows another within this many ns, with no new alarm, is a repeat of it.
REPEATED_CLOSURE_INTERVAL = 86_400 * 1_000_000_000
MAX_SENSORS = 64
MAX_REGIMES = 64
MAX_BASELINES = 512

# Per site, divided evenly among its partitions. A machine in the plant file is never rejected.
MAX_MACHINES = 50_000
MIN_MACHINES_PER_PARTITION = 1_000
