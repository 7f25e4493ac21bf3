"""Background work: the job table, progress, cancelling and recovery."""

# Allocations between garbage collections in a command or a job. At Python's 2,000, collecting takes a
# quarter of the time to import torch and transformers.
GC_THRESHOLD = 50_000
