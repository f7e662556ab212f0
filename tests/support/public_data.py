"""The location of the public recordings, which are not part of the repository."""

import os
from pathlib import Path

DATA_DIRECTORY = Path(
    os.environ.get("JUDDER_TEST_DATA", Path(__file__).parents[3] / "shared" / "data")
)
MISSING_DATA_MESSAGE = (
    f"The public recordings are not in {DATA_DIRECTORY}. Set JUDDER_TEST_DATA to their directory."
)
