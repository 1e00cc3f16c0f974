"""Learning without RGB: train on four `camel/` videos and track the fifth, each in turn.

python benchmarks/thermal_only.py DIRECTORY [SEQUENCE_NAME ...]
"""

import sys
from pathlib import Path

from scoring import list_camel_sequences, score_camel

import rgbt_mpt
from rgbt_mpt.errors import RefusedError
from rgbt_mpt.settings import Settings


def label_sequence(directory, sequence):
    """Return the data set directory of `sequence`, which is labeled on first use."""
    if not (path := directory / f"{sequence.name}-labels").exists():
        rgbt_mpt.label(sequence, path)
    return path


def main(directory, *names):
    directory, sequences = Path(directory), list_camel_sequences()
    for held_out in (sequence for sequence in sequences if sequence.name in names or not names):
        datasets = [label_sequence(directory, each) for each in sequences if each != held_out]
        model = directory / f"without-{held_out.name}"
        try:
            result = rgbt_mpt.train(datasets, model, Settings(overwrite=True))
        except RefusedError as error:
            print(f"{held_out.name}: {error}", flush=True)
            continue
        before, after = (
            score_camel(Settings(model=path), sequences=[held_out]).HOTA
            for path in ("", str(model))
        )
        print(f"{held_out.name}: {result.name}; HOTA {before:.1f} to {after:.1f}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
