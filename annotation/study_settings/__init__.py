"""Creating a study, and editing its settings, instructions, grades and consent text."""
