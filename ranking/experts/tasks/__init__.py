"""The job entry points for training, retrieval, personalisation and a study's levels."""
