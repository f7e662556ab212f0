"""The parsers accept corrupted input, or reject it with an `InputError`."""

import pytest

from tests.support import fuzzing

# Seeds that once revealed a bug. The other bugs that fuzzing found have dedicated tests.
REGRESSION_SEEDS = {
    "matlab": [1673],
    "containers": [4975, 5237, 9601, 27_578, 33_240, 40_242, 53_510, 53_891],
}


@pytest.mark.slow
@pytest.mark.parametrize("parser", fuzzing.PARSERS)
def test_corrupted_input_is_parsed_or_rejected(tmp_path, parser):
    for seed in (*range(150), *REGRESSION_SEEDS.get(parser, ())):
        try:
            fuzzing.check_case(parser, seed, tmp_path)
        except BaseException as error:
            error.add_note(f"seed {seed}")
            raise
