from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from streaming.offsets import MAX_BATCH_BYTES, Ledger

PARTITIONS = [("a", 0), ("a", 1), ("b", 0)]
VALUES = [None, b"x", b"x" * (MAX_BATCH_BYTES // 2), b"x" * (MAX_BATCH_BYTES + 1)]
# A fetch: for each record its partition, the gap before it and its value; then a gap after the last.
fetches = st.lists(
    st.tuples(
        st.lists(st.tuples(st.integers(0, 2), st.integers(0, 3), st.integers(0, 3)), max_size=6),
        st.integers(0, 2),
    ),
    max_size=6,
)


@given(fetches, st.randoms(use_true_random=False))
def test_commits_never_pass_an_unfinished_record_and_reach_the_end(fetches, chance):
    positions = dict.fromkeys(PARTITIONS, 0)
    ledger, batches, fetched = Ledger(positions, {}), [], []
    for entries, trailing_gap in fetches:
        records = []
        for which, gap, value in entries:
            topic, number = partition = PARTITIONS[which]
            records.append(
                SimpleNamespace(
                    topic=topic, partition=number, offset=positions[partition] + gap, value=VALUES[value]
                )
            )
            positions[partition] += gap + 1
        positions[PARTITIONS[0]] += trailing_gap
        fetched += records
        batches += ledger.admit(records, positions)
    assert [record for batch in batches for record in batch.records] == fetched
    for batch in batches:
        assert (
            len(batch.records) == 1
            or sum(len(each.value or b"") for each in batch.records) <= MAX_BATCH_BYTES
        )

    committed = dict.fromkeys(PARTITIONS, 0)
    for batch in chance.sample(batches, len(batches)):
        assert not ledger.drained
        batch.finished = True
        offsets = ledger.committable()
        assert all(offset >= committed[partition] for partition, offset in offsets.items())
        unfinished = [record for batch in batches if not batch.finished for record in batch.records]
        assert all(record.offset >= offsets.get((record.topic, record.partition), 0) for record in unfinished)
        if chance.random() < 0.5:
            committed |= offsets
            ledger.mark_committed(offsets)
    assert ledger.drained
    assert committed | ledger.committable() == positions
