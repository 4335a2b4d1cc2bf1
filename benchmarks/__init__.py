"""Our speed beside the peers, and delivery under faults. Run from a clone."""
