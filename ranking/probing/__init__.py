"""Probing: what each layer of a frozen model encodes about language (Fan and others, 2021)."""
