import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from edgecrack_runtime.arrays import Size
from tools.survey.random_drives import Outcome, compare, print_summary, random_scenario, rendered
from tools.survey.scenarios import RenderedDrive, Scenario
from tools.survey.speed import LOOP_S, looping_drive
from tools.survey.wrong_clock import placement_errors_m


def test_random_drives_span_the_pitches_and_each_has_a_stop_and_a_bend():
    scenarios = [random_scenario(seed) for seed in range(50)]
    pitches_deg = [each.pitch_deg for each in scenarios]
    assert -5 <= min(pitches_deg) < -3 and 85 < max(pitches_deg) <= 90
    for drive in map(RenderedDrive, scenarios):
        assert 110 < drive.distance_m < 160
        assert drive.speed_m_s(drive.times_s).min() == 0
        assert np.ptp(np.angle(drive.line.ahead(np.arange(110)) / 1j)) > 0.1


def test_a_result_is_compared_with_the_road_that_it_saw():
    drive = RenderedDrive(Scenario(rate=10, duration_s=2.6, bounce_deg=0))  # 20 m
    drive.street = SimpleNamespace(cracks=[np.array([0.5 + 0j, 0.5 + 13j]), np.array([18j, 30j])])
    result = SimpleNamespace(
        rig={"pitch_deg": 4.5, "yaw_deg": -1, "facing": "rear"},
        distance_m=22,
        near_m=3.3,
        width_m=3,
        longitudinal_m=6,
        transverse_m=1,
        pattern_m=2,
        warnings=[],
        sections=[
            SimpleNamespace(start_m=0, end_m=11, coverage=1),  # 10 m of crack
            SimpleNamespace(start_m=11, end_m=22, coverage=0),  # 5 m
        ],
    )
    outcome = compare(drive, result)
    assert list(outcome.errors.values()) == pytest.approx([0.5, -1, 0.1, -0.4, -0.1, 0.5])
    assert outcome.wrong_facing


def test_the_summary_names_each_drive_that_is_silently_far_off(capsys):
    names = "Pitch", "Yaw", "Distance", "Cracks", "In surveyed", "Not surveyed"
    outcomes = [
        Outcome(1, dict.fromkeys(names, 0.01)),
        Outcome(2, dict.fromkeys(names, -0.2)),
        Outcome(3, dict.fromkeys(names, 0.3), ["Check the rig."]),
        Outcome(4, refusal="Too dark."),
    ]
    print_summary("lens", outcomes)
    printed = " ".join(capsys.readouterr().out.split())
    assert "4 drives, 1 refused, 1 with a warning" in printed
    assert "Distance 20.0% 30.0% 30.0%" in printed
    assert "silently: 1 seed 2:" in printed and "with a warning: 1 seed 3:" in printed


def test_a_section_is_measured_from_its_true_start():
    drive = RenderedDrive(Scenario())
    latitude, longitude = drive.position_deg(20)
    sections = [
        SimpleNamespace(start_m=10, video_time_s=2, latitude=each, longitude=longitude)
        for each in (latitude, None)
    ]
    errors_m = placement_errors_m(drive, SimpleNamespace(near_m=3, sections=sections))
    assert errors_m["their true chainage"] == pytest.approx([7, np.inf])
    assert errors_m["the road that they show"] == pytest.approx([1, np.inf])


@pytest.mark.slow
def test_a_drive_is_rendered_again_only_if_its_scenario_has_changed(tmp_path):
    scenario = Scenario(size=(64, 36), duration_s=0.2, pitch_deg=90)
    rendered(scenario, tmp_path).video.write_bytes(b"kept")
    assert rendered(scenario, tmp_path).video.read_bytes() == b"kept"
    assert rendered(replace(scenario, yaw_deg=3), tmp_path).video.read_bytes() != b"kept"
    assert json.loads((tmp_path / "truth.json").read_bytes())["rig"]["yaw_deg"] == 3


@pytest.mark.slow
def test_the_speed_loops_without_a_seam(tmp_path):
    drive = looping_drive(tmp_path / "drive.mp4", Size(320, 180))
    first, second, again = (
        drive.street.render(drive.viewpoint(time_s), []).astype(int)
        for time_s in (0, 1 / 30, LOOP_S)
    )
    assert np.abs(again - first).mean() < 0.02 * np.abs(second - first).mean()
