"""The HIT: assignment of pairs to assessors, its four steps, and its pages."""
