"""Neural rankers: the inference core, with training, evaluation, probing, interventions and experts."""
