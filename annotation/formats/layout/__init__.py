"""Capture a page as it looked: sanitised HTML and CSS, their assets, and the offsets of the body."""
