"""Undoing imports, removing and correcting data, and cloning, renaming, archiving and deleting studies."""
