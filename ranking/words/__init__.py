"""Word-level instances, model inputs and measures, shared by probes and labellers."""
