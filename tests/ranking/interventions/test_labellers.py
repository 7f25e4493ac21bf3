import shutil

import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

from jobs.errors import InputError
from ranking.interventions.config import InterventionConfig, LabellerSource
from ranking.interventions.labeller_training import LabellerTrainer
from ranking.labellers.features import TaggingTokeniser
from ranking.labellers.storage import load_labeller, save_labeller
from ranking.training.finetuning import prepare_checkpoint
from tests.support.tiny_models import SHAPE, make_tiny_tokenizer

TAGS = ["O", "B-PER", "I-PER", "B-LOC"]


def predict_tags(labeller, query, text):
    [sides] = labeller.label_pairs([(tuple(query.split()), tuple(text.split()))])
    return [" ".join(labeller.tags[tag] for tag in side) for side in sides]


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    directory, tokenizer = tmp_path_factory.mktemp("classifier"), make_tiny_tokenizer()
    config = transformers.BertConfig(
        vocab_size=len(tokenizer), initializer_range=0.5, id2label=dict(enumerate(TAGS)), **SHAPE
    )
    torch.manual_seed(0)
    transformers.BertForTokenClassification(config).save_pretrained(directory)
    tokenizer.save_pretrained(directory)
    return directory


@pytest.mark.parametrize(
    ("factor", "query", "text", "expected"),
    [
        ("ner", "red cat", "good dog bad", ["B-COLOUR B-ANIMAL", "O B-ANIMAL O"]),
        ("keyword", "red cat bad", "good dog bad", ["O O O", "B-KEY O O"]),
        ("sem-arc-cls", "says cat red", "says bad dog", ["(none) ARG1 ARG2", "(none) (none) ARG1"]),
        ("synonym", "the Cat blue", "fish dog cat the blue", ["no yes no", "no yes no no no"]),
        ("synonym", "", "cat dog", ["", "no no"]),
    ],
)
def test_a_labeller_learns_its_factor(labellers, factor, query, text, expected):
    assert labellers[factor].record["score"] > 95
    assert predict_tags(labellers[factor], query, text) == expected


def test_a_token_classifier_gives_the_tags_that_transformers_does(classifier, tmp_path):
    words = "zebra boil an ostrich egg for seven minutes , quickly".split()  # noqa: SIM905
    encoded = make_tiny_tokenizer()(words, is_split_into_words=True, return_tensors="pt")
    best = transformers.BertForTokenClassification.from_pretrained(classifier)(**encoded).logits[0].argmax(1)
    expected = [TAGS[best[encoded.word_ids().index(index)]] for index in range(len(words))]
    labeller = load_labeller("it", classifier, "ner")
    save_labeller(labeller, tmp_path)
    assert len(set(expected)) > 1
    for item in (labeller, load_labeller("it", tmp_path, "ner")):
        assert predict_tags(item, "cat", " ".join(words))[1] == " ".join(expected)
        assert item.compute_digest() == labeller.compute_digest()


def test_a_text_longer_than_the_labellers_input_is_labelled_to_its_end(labellers, classifier):
    text = "extraordinary " * 100 + "q" * 90
    for labeller in (labellers["ner"], load_labeller("it", classifier, "ner")):
        assert len(predict_tags(labeller, "cat", text)[1].split()) == 101


def test_each_piece_has_its_words_tag_and_special_tokens_have_none(headless, labellers):
    class ByLength:
        def move_to(self, device):
            pass

        def label_pairs(self, pairs):
            return [[torch.tensor([len(word) for word in side]).numpy() for side in pair] for pair in pairs]

    checkpoint = prepare_checkpoint(str(headless), "answer", 0)
    [item] = TaggingTokeniser(checkpoint, ByLength()).tag_pairs([("cat zoo?", " ox  seven")])
    tokens = checkpoint.tokenizer.convert_ids_to_tokens(item.ids.tolist())
    assert " ".join(tokens) == "[CLS] [S] cat z ##o ##o ? [SEP] [T] o ##x seven [SEP]"
    assert item.tags.tolist() == [0, 0, 4, 4, 4, 4, 2, 0, 0, 3, 3, 6, 0]
    assert [side.tolist() for side in item.word_ends] == [[2, 5, 6], [10, 11]]


@pytest.fixture(scope="module")
def taggers(headless, labellers):
    checkpoints = [prepare_checkpoint(str(headless), task, 0) for task in ("answer", "response")]
    return [(TaggingTokeniser(item, labellers["ner"]), item.build_tokeniser()) for item in checkpoints]


texts = st.builds(lambda text, times: text * times, st.text(max_size=12), st.sampled_from([1, 40]))


@given(texts, texts)
def test_tagging_any_pair_leaves_its_tokens_as_they_were(taggers, query, text):
    for tagger, tokeniser in taggers:
        [tagged], [plain] = tagger.tag_pairs([(query, text)]), tokeniser([(query, text)])
        assert tagged.ids.tolist() == plain.ids.tolist() and tagged.stop == plain.stop
        assert not tagged.tags[[0, 1, plain.text_start - 1, plain.text_start, -1]].any()
        assert all(tagged.tags[side].all() for side in tagged.word_ends)


def test_a_cap_on_words_bounds_what_is_learnt_and_dev_is_never_learnt(headless, factor_files):
    path = str(factor_files["ner"])
    labeller = LabellerTrainer(
        "ner", LabellerSource(str(headless), path), InterventionConfig(labeller_words=100)
    ).train_labeller()
    assert 100 <= labeller.record["words"] < 107
    with pytest.raises(InputError, match="besides those of dev"):
        LabellerTrainer("ner", LabellerSource(str(headless), path, path), InterventionConfig())


def test_a_model_that_cannot_label_the_factor_is_rejected(headless, classifier, labellers, tmp_path):
    save_labeller(labellers["keyword"], tmp_path / "keyword")
    broken = shutil.copytree(tmp_path / "keyword", tmp_path / "broken")
    (broken / "model.head.safetensors").write_bytes(b"cut short")
    cases = [
        (headless, "ner", "not a token classifier"),
        (classifier, "synonym", "not a labeller that Qrelab trained"),
        (tmp_path / "keyword", "ner", "labels Keyword, not NER"),
        (broken, "keyword", "is damaged"),
    ]
    for directory, factor, message in cases:
        with pytest.raises(InputError, match=message):
            load_labeller("it", directory, factor)
