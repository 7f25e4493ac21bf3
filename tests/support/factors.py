"""Data for each linguistic factor in its own format, with a rule that a tiny model can learn."""

import random

COLOURS, ANIMALS = ["red", "green", "blue", "black"], ["cat", "dog", "bird", "fish"]
SYNONYM_SETS = [{"cat", "dog"}, {"red", "green"}]


def _generate_sentences(count):
    rng = random.Random(0)
    return [rng.choices([*COLOURS, *ANIMALS, "good", "bad"], k=rng.randint(3, 7)) for _ in range(count)]


def _format_span_data(kinds):
    def tag(word):
        return next((f"B-{kind}" for kind, words in kinds.items() if word in words), "O")

    return "\n".join("".join(f"{word} {tag(word)}\n" for word in words) for words in _generate_sentences(200))


def _format_graph_data():
    """SDP. The first word is the predicate: an animal is its ARG1, and a colour its ARG2."""
    lines = ["#SDP 2015"]
    for words in _generate_sentences(200):
        for number, word in enumerate(["says", *words], 1):
            relation = "ARG1" if word in ANIMALS else "ARG2" if word in COLOURS else "_"
            sign = "+" if number == 1 else "-"
            lines.append("\t".join([str(number), word, word, "NN", sign, sign, "_", relation]))
        lines.append("")
    return "\n".join(lines)


def _format_synonym_data():
    words = [*COLOURS, *ANIMALS]
    pairs = [(first, second) for first in words for second in words if first != second]
    pairs += 6 * [pair for pair in pairs if set(pair) in SYNONYM_SETS]
    rows = [
        f"{index} {word},the {other},1,1,{int({word, other} in SYNONYM_SETS)}"
        for index, (word, other) in enumerate(2 * pairs)
    ]
    return "\n".join(["sentence1,sentence2,index1,index2,label", *rows])


def write_factors(directory):
    """Write each factor's file, and return the paths by factor."""
    files = {
        "ner": ("ner.conll", _format_span_data({"ANIMAL": ANIMALS, "COLOUR": COLOURS})),
        "keyword": ("keyword.conll", _format_span_data({"KEY": ["good"]})),
        "sem-arc-cls": ("graphs.sdp", _format_graph_data()),
        "synonym": ("synonyms.csv", _format_synonym_data()),
    }
    for name, text in files.values():
        (directory / name).write_text(text + "\n")
    return {factor: directory / name for factor, (name, _) in files.items()}
