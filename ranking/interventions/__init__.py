"""Interventions: rankers trained with a linguistic factor (Fan and others, 2021, section 4)."""
