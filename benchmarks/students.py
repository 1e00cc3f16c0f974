"""Students trained by `adapt` with the default settings, scored on test images.

python benchmarks/students.py DIRECTORY SITE [SEED ...]

SITE is mid3k (the reference rig), mid3k-calibrated (a rig from the stills), msrs or msrs640.
Sources and models stay in DIRECTORY for the other benchmarks.
"""

import sys
import time
from dataclasses import dataclass
from pathlib import Path

from detection_ap import (
    DATA,
    MID3K_TEST,
    MID3K_TRAIN,
    MSRS_DAY,
    MSRS_NIGHT,
    MSRS_NIGHT_UNLABELED,
    Stills,
)
from scoring import score_camel

import rgbt_mpt
from rgbt_mpt.detection.camera_detectors import CameraDetectors
from rgbt_mpt.learning.data.dataset import Dataset
from rgbt_mpt.settings import Settings


@dataclass(frozen=True)
class Site:
    training_stills: tuple[Stills, ...]
    test_stills: Stills
    settings: Settings
    width: int = 160

    def write_sources(self, directory):
        return [stills.write_source(directory, self.width) for stills in self.training_stills]

    def score_model(self, model=""):
        """Score a model directory, or the untrained detector, at its own operating point."""
        settings = Settings(model=str(model))
        detectors = CameraDetectors(settings)
        input_side = detectors.get_input_side("thermal", (self.width, 1))
        threshold = detectors.get_start_score("thermal", settings)
        scores = self.test_stills.score_detector(
            detectors.detectors["thermal"], input_side, threshold, self.width
        )
        return f"{scores} (input {input_side}, threshold {threshold}, {detectors.device})"


_MSRS = (MSRS_DAY, MSRS_NIGHT_UNLABELED), MSRS_NIGHT, Settings(stills=True, aligned=True)
SITES = {
    "mid3k": Site(
        (MID3K_TRAIN,), MID3K_TEST, Settings(stills=True, rig=str(DATA / "mid3k/rig-160x128.yaml"))
    ),
    "mid3k-calibrated": Site((MID3K_TRAIN,), MID3K_TEST, Settings(stills=True)),
    "msrs": Site(*_MSRS),
    "msrs640": Site(*_MSRS, width=640),
}


def open_labels(directory, site_name):
    """Return the site's data set, which is labeled on first use."""
    site, path = SITES[site_name], directory / f"{site_name}-labels"
    if not path.exists():
        rgbt_mpt.label(site.write_sources(directory), path, site.settings)
    return Dataset(path)


def main(directory, site_name, *seeds):
    directory, site = Path(directory), SITES[site_name]
    sources = site.write_sources(directory)
    for seed in seeds or [0]:
        model, started_s = directory / f"{site_name}-{seed}", time.perf_counter()
        settings = site.settings.with_overrides(seed=seed, overwrite=True)
        result = rgbt_mpt.adapt(sources, model, settings)
        print(
            f"{model.name}: {time.perf_counter() - started_s:.0f} s; {result.name}: {result.reason}"
        )
        print(f"  {site.score_model(model)}", flush=True)
        print(f"  camel {score_camel(Settings(model=str(model)))}", flush=True)
    print(f"untrained: {site.score_model()}\n  camel {score_camel(Settings())}")


if __name__ == "__main__":
    main(*sys.argv[1:])
