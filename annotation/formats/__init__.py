"""File readers and writers. They import no Django and run on Python 3.12, as the model code needs."""
