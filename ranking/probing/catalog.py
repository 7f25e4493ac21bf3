"""The 16 probing tasks (Fan and others, 2021, section 3.2). Does not import torch."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from annotation.formats.errors import quote_value
from annotation.formats.files import TextFile
from jobs.errors import InputError
from ranking.probing.readers import columns, conllu, senses, texts
from ranking.probing.readers.coreference import read_coreference_arcs
from ranking.probing.readers.graphs import read_semantic_arcs
from ranking.probing.readers.keyphrases import read_keyphrases
from ranking.words.instances import ACCURACY, SPAN_F1, WORD_F1, Instance


@dataclass(frozen=True)
class ProbingTask:
    title: str  # the paper's code, used in JSON and file names
    name: str  # the full name, used on pages
    # The type of target. With "tag" and "arc", nearly every word of a text belongs to a target.
    kind: Literal["tag", "arc", "word", "pair", "text"]
    reader: Callable[[Any], Iterator[Instance]]  # takes a TextFile, or a Path if it can read a directory
    measure: str = ACCURACY

    @property
    def is_single_text(self) -> bool:
        """Whether an instance is one text, which can be the left input or the right."""
        return self.kind != "pair" and self.reader is not texts.read_paraphrases

    @property
    def supports_cosine(self) -> bool:
        """Whether a cosine threshold can replace the probe, so that no train split is needed."""
        return self.reader is senses.read_word_pairs

    @property
    def has_negative_arcs(self) -> bool:
        """Whether the task predicts that an arc exists, and not its label."""
        return self.title in ("SynArcPred", "SemArcPred")

    def read(self, path: Path) -> Iterator[Instance]:
        """Yield the instances in `path`."""
        takes_path = self.reader in (read_coreference_arcs, read_keyphrases)
        return self.reader(path if takes_path else TextFile(path))


PROBING_TASKS = {
    "chunk": ProbingTask("Chunk", "Chunking", "tag", columns.read_chunks, SPAN_F1),
    "pos": ProbingTask("POS", "Part-of-speech tagging", "tag", conllu.read_pos_tags),
    "ner": ProbingTask("NER", "Named entity recognition", "tag", columns.read_entities, SPAN_F1),
    "ged": ProbingTask("GED", "Grammatical error detection", "tag", columns.read_grammar_errors, WORD_F1),
    "syn-arc-pred": ProbingTask("SynArcPred", "Syntactic arc prediction", "arc", conllu.read_basic_arcs),
    "syn-arc-cls": ProbingTask("SynArcCls", "Syntactic arc classification", "arc", conllu.read_basic_arcs),
    "word-scramble": ProbingTask("Word Scramble", "Word scramble", "text", texts.read_paraphrases),
    "ps-fxn": ProbingTask("PS-fxn", "Preposition function", "word", conllu.read_preposition_functions),
    "ps-role": ProbingTask("PS-role", "Preposition role", "word", conllu.read_preposition_roles),
    "coref-arc-pred": ProbingTask("CorefArcPred", "Coreference prediction", "pair", read_coreference_arcs),
    "sem-arc-pred": ProbingTask("SemArcPred", "Semantic arc prediction", "arc", read_semantic_arcs),
    "sem-arc-cls": ProbingTask("SemArcCls", "Semantic arc classification", "arc", read_semantic_arcs),
    "polysemy": ProbingTask("Polysemy", "Polysemy", "pair", senses.read_word_pairs),
    "synonym": ProbingTask("Synonym", "Synonyms", "pair", senses.read_word_pairs),
    "keyword": ProbingTask("Keyword", "Keyword extraction", "tag", read_keyphrases, WORD_F1),
    "topic": ProbingTask("Topic", "Topic classification", "text", texts.read_topic_labels),
}


def parse_task_key(name: str) -> str:
    """Return the key of the task `name`, which may be the paper's code: SynArcCls gives syn-arc-cls."""
    for key in PROBING_TASKS:
        if key.replace("-", "") == "".join(filter(str.isalpha, name.lower())):
            return key
    raise InputError(f"There is no task {quote_value(name)}. The tasks are {', '.join(PROBING_TASKS)}.")
