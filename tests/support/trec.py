import ir_measures


def parse_trec_measure(name):
    """As `ir_measures.parse_measure`, which fails on Python 3.14 and later."""
    kind, _, depth = name.partition("@")
    return getattr(ir_measures, kind) @ int(depth) if depth else getattr(ir_measures, kind)
