from dataclasses import replace

import rgbt_mpt
from rgbt_mpt.simulation.export import write_bag, write_ground_truth
from rgbt_mpt.simulation.simulated_rig import DIFFICULT_SCENE, SimulatedRig

MIN_MOTA = 45


def test_student_tracks_low_contrast_people_that_the_untrained_detector_misses(settings, tmp_path):
    lit = SimulatedRig(replace(DIFFICULT_SCENE, seconds=7, seed=1, rgb_hz=15))
    unseen = SimulatedRig(replace(DIFFICULT_SCENE, seconds=5, seed=2, rgb_hz=1))
    write_bag(lit, tmp_path / "lit")
    write_bag(unseen, tmp_path / "unseen")
    write_ground_truth(unseen, tmp_path / "gt.txt")
    lit.rig.save(tmp_path / "rig.yaml")
    settings = settings.with_overrides(rig=str(tmp_path / "rig.yaml"), int8=False, overwrite=True)

    def measure_mota(model):
        thermal_settings = settings.with_overrides(mode="thermal", model=model)
        rgbt_mpt.track(tmp_path / "unseen", tmp_path / "tracks.txt", thermal_settings)
        return rgbt_mpt.evaluate(tmp_path / "tracks.txt", tmp_path / "gt.txt").MOTA

    result = rgbt_mpt.adapt(tmp_path / "lit", tmp_path / "model", settings.with_overrides(epochs=6))
    untrained_mota, student_mota = measure_mota(""), measure_mota(str(tmp_path / "model"))
    assert untrained_mota < MIN_MOTA < student_mota
    assert result.gain > 0
