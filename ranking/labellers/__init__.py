"""Labellers tag each word with a linguistic factor. A ranker with a feature intervention needs one."""

# Maps the key of each factor's probing task to its name in Fan and others (2021).
FACTORS = {"ner": "NER", "keyword": "Keyword", "sem-arc-cls": "SemArcCls", "synonym": "Synonym"}
