"""Many agents on one store, under faults: `hatch run soak`. See docs/faults.md."""
