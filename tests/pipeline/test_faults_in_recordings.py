from collections import Counter

import pytest

from tests.support.accuracy.fault_naming import (
    IMS_BEARING,
    RACE_FAULTS,
    diagnose_cwru,
    diagnose_ims,
    score_simulated_fault,
)


@pytest.mark.parametrize("load", [0, 1, 2])
def test_diagnoses_cwru_race_faults_without_misclassification(data, load):
    diagnoses = diagnose_cwru(data, load)
    race_faults = {fault: RACE_FAULTS[fault[:5]] for fault in diagnoses if fault[:5] in RACE_FAULTS}
    assert len(race_faults) == 6
    assert sum(diagnoses[fault][-1] == expected for fault, expected in race_faults.items()) >= 5
    assert all(set(diagnoses[fault]) <= {None, expected} for fault, expected in race_faults.items())
    ball_fault_counts = Counter(
        name for fault in diagnoses.keys() - race_faults for name in diagnoses[fault]
    )
    assert (
        ball_fault_counts["inner_race"] + ball_fault_counts["outer_race"]
        <= 0.05 * ball_fault_counts.total()
    )


def test_diagnoses_ims_outer_race_only_after_onset(data):
    diagnoses = diagnose_ims(data)
    assert diagnoses[560:982].count("outer_race") == 422
    assert diagnoses[:440].count(None) == 440
    assert set(diagnoses) == {None, "outer_race"}


@pytest.mark.parametrize("seed", range(5))
def test_looseness_and_vane_pass_are_not_bearing_faults(seed):
    assert {row.fault for row in score_simulated_fault("looseness", seed, IMS_BEARING)} - {
        None
    } == {"looseness"}
    assert {row.fault for row in score_simulated_fault("vane_pass", seed, IMS_BEARING)} == {None}


def test_simulated_unbalance_alarms_and_is_diagnosed():
    last_row = score_simulated_fault("unbalance", 0, IMS_BEARING)[-1]
    assert (last_row.condition, last_row.fault) == ("alarm", "unbalance")
