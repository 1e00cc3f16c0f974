import numpy as np

from rgbt_mpt.learning.data.diversity_sampler import DiversitySampler


def test_full_sampler_keeps_the_most_distinct_items():
    sampler = DiversitySampler(3)
    for value in (0, 0.05, 0.1, 0.001, 0.9, 0.5):
        sampler.try_add(value, np.full(384, value, np.float32))
    assert {0.5, 0.9} < set(sampler.keys) and len(sampler.keys) == 3
