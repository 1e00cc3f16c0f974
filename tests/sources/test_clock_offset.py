from rgbt_mpt.sources.clock_offset import ClockOffset


def test_the_offset_follows_a_restarted_driver_and_ignores_transport_latency():
    clock_offset = ClockOffset()
    for start_s, age_ms, expected_ms in [(0, 30, 0), (5, 700, 700), (10, -300, -300)]:
        for index in range(30):
            received_ns = round((start_s + index / 30) * 1e9)
            clock_offset.add(received_ns - (age_ms + 20 * (index % 3)) * 10**6, received_ns)
        assert clock_offset.offset_ns == expected_ms * 10**6
