"""The properties of a detection source that the tracker depends on."""

from __future__ import annotations

from dataclasses import dataclass

from rgbt_mpt.frames import Array

HIGH_SCORE_FRACTION = 0.6


@dataclass(frozen=True, eq=False)
class SensorModel:
    name: str
    start_score: float
    """The lowest detection score that starts a track."""
    bounds: Array | None = None
    """The camera's field of view in the reference frame, xyxy; None if it is unknown."""
    camera: str = ""
    """The camera whose detector computed the embeddings, if that is not `name`."""

    @property
    def high_score_threshold(self) -> float:
        return self.start_score + HIGH_SCORE_FRACTION * (1 - self.start_score)

    @property
    def embedding_camera(self) -> str:
        return self.camera or self.name
