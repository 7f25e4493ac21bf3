import gzip
import json
import zipfile
from collections import Counter

import pytest

from jobs.errors import InputError
from ranking.probing.catalog import PROBING_TASKS
from ranking.probing.splits import read_split


def convert_to_tabs(text):
    return text.replace(" ", "\t").replace("~", " ")


CONLL2003 = """-DOCSTART- -X- -X- O

U.N. NNP I-NP I-ORG
# # I-NP O
Paris NNP I-NP I-LOC
Rome NNP B-NP B-LOC
"""
CONLLU = convert_to_tabs("""#~text~=~Dogs~can't~bark
1 Dogs dog NOUN NNS _ 4 nsubj 4:nsubj:xsubj|2:obl:in _
2-3 can't _ _ _ _ _ _ _ _
2 ca can AUX MD _ 4 aux 4:aux|3.1:aux _
3 n't not PART RB _ 4 advmod:neg 4:advmod _
3.1 do do VERB VB _ _ _ 4:conj _
4 bark bark VERB VB _ 0 root 0:root _
""")
LEX = convert_to_tabs("""1 at at ADP IN _ 2 case _ _ _ P at p.Goal p.Locus _ _ _ O
2 home home NOUN NN _ 0 root _ _ _ N home n.LOCATION _ _ _ _ O
3 out out ADP IN _ 2 case _ _ 1:1 P out p.Source p.Source _ _ _ B
""")
SDP = ["1 Dogs dog NNS {0}- -{1} _ ARG1", "2 often often RB {0}- +{1} _ _", "3 bark bark VB {0}+ +{1} ARG1 _"]
ONTONOTES = """#begin document (bc/x); part 000
bc/x  0  0  Ann   NNP  *  -  -  -  Speaker#1  *  (1)
bc/x  0  1  met   VBD  *  -  -  -  Speaker#1  *  -
bc/x  0  2  Bob   NNP  *  -  -  -  Speaker#1  *  (2)|(3
bc/x  0  3  here  RB   *  -  -  -  Speaker#1  *  3)

bc/x  0  0  ann   NNP  *  -  -  -  Speaker#1  *  (1)
bc/x  0  1  he    PRP  *  -  -  -  Speaker#1  *  (2)

#end document
#begin document (bc/x); part 001
bc/x  1  0  She   PRP  *  -  -  -  Speaker#1  *  (1)

#end document
"""


@pytest.fixture
def read(tmp_path):
    def read(task, content, name="data.txt", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_split(PROBING_TASKS[task], tmp_path / name, **options)

    return read


def get_labels(instances):
    return [target.label for instance in instances for target in instance.targets]


def test_conll_2003_gives_chunks_and_entities_as_bio(read):
    assert read("ner", CONLL2003)[0].words == ("U.N.", "#", "Paris", "Rome")
    assert get_labels(read("ner", CONLL2003)) == ["B-ORG", "O", "B-LOC", "B-LOC"]
    assert get_labels(read("chunk", CONLL2003)) == ["B-NP", "I-NP", "I-NP", "B-NP"]
    assert get_labels(read("pos", CONLL2003)) == ["NNP", "#", "NNP", "NNP"]
    assert get_labels(read("ner", "a S-X\nb B-X\nc E-X\nd I-X\n")) == ["B-X", "B-X", "I-X", "B-X"]


def test_conllu_gives_tags_and_both_kinds_of_arc_without_the_root(read):
    assert get_labels(read("pos", CONLLU)) == ["NNS", "MD", "RB", "VB"]
    assert get_labels(read("pos", convert_to_tabs("1 a a DET _ _ 0 root _ _"))) == ["DET"]
    assert read("syn-arc-cls", CONLLU)[0].targets == (
        ((0, 3), "nsubj"),
        ((1, 3), "aux"),
        ((2, 3), "advmod:neg"),
    )
    assert read("sem-arc-cls", CONLLU)[0].targets[:3] == (((0, 3), "nsubj"), ((0, 1), "obl"), ((1, 3), "aux"))


def test_each_arc_has_a_negative_one_with_the_same_child(read):
    targets = read("sem-arc-pred", CONLLU)[0].targets
    positive_arcs = {words for words, _ in targets[::2]}
    assert [label for _, label in targets] == ["yes", "no"] * 4
    for (arc, _), (negative_arc, _) in zip(targets[::2], targets[1::2], strict=True):
        assert arc[0] == negative_arc[0] != negative_arc[1] and negative_arc not in positive_arcs


def test_supersenses_are_those_of_single_prepositions(read):
    assert (get_labels(read("ps-role", LEX)), get_labels(read("ps-fxn", LEX))) == (["p.Goal"], ["p.Locus"])


@pytest.mark.parametrize("extra", [("", ""), ("", " frame"), ("3 dep ", " frame")])
def test_sdp_of_either_year_and_with_syntax(read, extra):
    text = convert_to_tabs("\n".join(["#SDP~2015", "#20001001", *SDP]).format(*extra))
    assert read("sem-arc-cls", text)[0].targets == (((0, 2), "ARG1"), ((2, 1), "ARG1"))


def test_coreference_pairs_one_word_mentions_with_other_strings_in_one_document(read, tmp_path):
    first, second = read("coref-arc-pred", ONTONOTES, "x.v4_gold_conll")
    assert first.targets[0] == ((5, 2), "yes") and first.targets[1] in [((5, 0), "no"), ((5, 4), "no")]
    assert len(first.targets) == 2 and second.words == ("She",)
    assert read_split(PROBING_TASKS["coref-arc-pred"], tmp_path) == [first, second]


def test_keyphrases_are_matched_across_wrapped_lines_and_the_longer_wins(tmp_path):
    with zipfile.ZipFile(tmp_path / "Test.zip", "w") as zipped:
        zipped.writestr("Test/7.abstr", "Neural\n\tnets\r\nNets of cabinets.\r\n")
        zipped.writestr("Test/7.uncontr", "nets; neural\n\tnets; absent\r\n")
    actual = read_split(PROBING_TASKS["keyword"], tmp_path / "Test.zip")
    assert get_labels(actual) == ["B-KEY", "I-KEY", "B-KEY", "O", "O", "O"]


def test_topics_are_read_from_yahoos_layout_or_a_table(read):
    [yahoo] = read("topic", '"5","Why?","It is ""odd""\\nindeed","Because"\n')
    assert (yahoo.words, get_labels([yahoo])) == (("Why?", "It", "is", '"odd"', "indeed", "Because"), ["5"])
    assert get_labels(read("topic", "label,text\nsport,a goal\n")) == ["sport"]


def test_word_pairs_are_read_from_wic_swords_or_a_table(read, tmp_path):
    (tmp_path / "dev.gold.txt").write_text("T\n")
    wic = read("polysemy", "bank\tN\t1-0\tthe bank .\tbanks fail\n", "dev.data.txt")
    table = read("synonym", "sentence1,sentence2,index1,index2,label\nthe bank .,banks fail,1,0,1\n")
    assert wic == table and (wic[0].targets, wic[0].second_text_start) == ((((1, 3), "yes"),), 3)
    votes = {"large": ["TRUE", "FALSE"], "red": ["FALSE"], "very big": ["TRUE"], "big": ["TRUE"]}
    swords = {
        "substitutes": {word: {"target_id": "t", "substitute": word} for word in votes},
        "substitute_labels": votes,
        "targets": {"t": {"context_id": "c", "target": "big", "offset": 2}},
        "contexts": {"c": {"context": "A big dog."}},
    }
    good, bad = read("synonym", json.dumps(swords), "swords.json")
    assert [good.words[index] for index in good.targets[0].words] == ["big", "large"] and "red" in bad.words
    assert get_labels([good, bad]) == ["yes", "no"] and good.source_words == bad.source_words


@pytest.mark.parametrize(
    ("task", "text"),
    [("ner", CONLL2003), ("syn-arc-pred", CONLLU), ("coref-arc-pred", ONTONOTES), ("topic", "1,é\n2,b\n")],
)
def test_a_file_reads_the_same_however_it_was_saved(read, task, text):
    saved = [
        (text + "\n \n").replace("\n", "\r\n").encode("utf-8-sig"),
        text.encode("utf-16"),
        gzip.compress(text.rstrip().encode()),
    ]
    assert [read(task, content) for content in saved] == [read(task, text)] * 3


@pytest.mark.parametrize(
    ("task", "text", "message"),
    [
        ("ner", CONLL2003.replace("I-LOC", "LOC"), "line 5: the tag is 'LOC'"),
        ("ner", CONLL2003.replace("U.N. NNP", "U.N."), "line 3: it has 3 columns"),
        ("ged", "a\tc\n\nb\tx\n", "line 3: the label is 'x'"),
        ("pos", CONLLU.replace("\tPART", ""), "line 5: it has 9 columns, and CoNLL-U has 10"),
        ("syn-arc-cls", CONLLU.replace("4\taux", "5\taux"), "line 4: the head is '5'"),
        ("syn-arc-cls", CONLLU.replace("3\tn't", "7\tn't"), "line 5: the word is numbered '7'"),
        ("ps-role", CONLLU, "line 2: it has 10 columns, and CoNLL-U-Lex has 19"),
        ("sem-arc-cls", convert_to_tabs("\n".join(SDP).format("", "") + " _"), "line 3: it has 9 columns"),
        ("coref-arc-pred", ONTONOTES.replace("(2)|(3", "2"), "line 4: the coreference is '2'"),
        ("coref-arc-pred", ONTONOTES[:-14], "line 12: the file ends without"),
        ("word-scramble", "sentence1,sentence2,label\na,b,2\n", "row 2: the label is '2'"),
        ("polysemy", "sentence1,sentence2,index1,index2,label\na,b,0,1,T\n", "row 2: index2 is '1'"),
        ("topic", "1,a\nsport,b\n", "row 2: it starts with 'sport'"),
    ],
)
def test_a_bad_line_is_named(read, task, text, message):
    with pytest.raises(InputError, match=f"^data.txt, {message}"):
        read(task, text)


@pytest.mark.parametrize("task", PROBING_TASKS)
def test_any_wrong_file_gives_a_message_or_instances_and_never_a_crash(read, task):
    with pytest.raises(InputError, match=r"data\.txt"):
        read(task, "")
    for text in (CONLL2003, CONLLU, LEX, ONTONOTES, '{"contexts": [1]}', "#\n", "a\n", "\t\t\n1\n"):
        try:
            actual = read(task, text)
        except InputError as error:
            assert "data.txt" in str(error)
        else:
            assert all(
                index < len(instance.words)
                for instance in actual
                for indices, _ in instance.targets
                for index in indices
            )


def test_a_cap_samples_the_same_sentences_for_every_task_whatever_their_order(read):
    rows = [f"w{number} NN B-NP\n" for number in range(50)]
    sampled = [instance.words for instance in read("chunk", "\n".join(rows), cap=10)]
    assert sampled == [instance.words for instance in read("pos", "\n".join(reversed(rows)), cap=20)][:10]
    assert len(set(sampled)) == 10 and sampled != [(f"w{number}",) for number in range(10)]


@pytest.mark.parametrize(
    ("task", "file", "counts"),
    [
        ("chunk", "conll2000/test.txt.gz", {"texts": 2012, "all": 47377, "B-NP": 12422}),
        ("ner", "wnut17/train.conll.gz", {"texts": 3394, "all": 62730}),
        ("ner", "uner_ewt/test.iob2.gz", {"texts": 2077, "all": 25097, "B": 1088}),
        ("ged", "fce/test.tsv.gz", {"texts": 2720, "all": 41477, "i": 6305}),
        ("sem-arc-cls", "ud_ewt/en_ewt-ud-test.conllu.gz", {"texts": 2077, "all": 24153}),
        ("sem-arc-cls", "sdp_sample/dm.sdp", {"texts": 89, "all": 1478}),
        ("ps-role", "streusle/streusle.ud_test.conllulex.gz", {"texts": 535, "all": 457}),
        ("word-scramble", "paws_wiki/dev.tsv.gz", {"texts": 1597, "yes": 744}),
        ("polysemy", "wic/test.data.txt", {"texts": 1400, "yes": 700}),
        ("topic", "ag_news/test.csv.gz", {"texts": 1600, "4": 400}),
    ],
)
def test_the_public_sets_have_their_published_sizes(data, task, file, counts):
    instances = read_split(PROBING_TASKS[task], data / "probes" / file)
    actual = Counter(get_labels(instances))
    sums = {
        "texts": len(instances),
        "all": actual.total(),
        "B": sum(actual[tag] for tag in actual if tag[0] == "B"),
    }
    assert {name: {**actual, **sums}[name] for name in counts} == counts
