"""Tiny models with random weights, which need no download."""

import random
import string

WORDS = """boil egg an the page water minutes seven lower into and for explains it title of what says
red green blue black cat dog bird fish good bad about https example org"""
SHAPE = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 64}


def make_tiny_tokenizer(**options):
    from transformers import BertTokenizer

    letters = string.ascii_lowercase + string.digits
    pieces = [*letters, *(f"##{letter}" for letter in letters), *string.punctuation, *WORDS.split()]
    tokens = dict.fromkeys(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *pieces])
    return BertTokenizer(vocab={token: i for i, token in enumerate(tokens)}, model_max_length=512, **options)


def save_tiny_model(directory, kind="bert", *, head=True, seed=0, spread=0.2, **settings):
    """Save a model and tokenizer. The large default `spread` makes scores depend on every token."""
    import torch
    import transformers

    tokenizer = make_tiny_tokenizer()
    settings = {"num_labels": 1, "pad_token_id": 0, "max_position_embeddings": 514} | SHAPE | settings
    config = transformers.AutoConfig.for_model(
        kind, vocab_size=len(tokenizer), initializer_range=spread, **settings
    )
    torch.manual_seed(seed)
    model_class = transformers.AutoModelForSequenceClassification if head else transformers.AutoModel
    model_class.from_config(config).save_pretrained(directory)
    tokenizer.save_pretrained(directory)
    return directory


def make_planted_topics(count, *, start=0, size=4):
    """Return labelled topics in which a text is relevant exactly when it contains "good"."""
    from ranking.data.topics import Candidate, LabelledTopic

    filler = ["red", "green", "blue", "black", "cat", "dog", "bird", "fish"]
    topics = []
    for number in range(start, start + count):
        rng, candidates = random.Random(number), []
        for index in rng.sample(range(size), size):
            words = [*rng.choices(filler, k=rng.randint(1, 4)), "bad" if index else "good"]
            rng.shuffle(words)
            candidates.append(Candidate(f"d{len(candidates)}", " ".join(words), float(index == 0)))
        topics.append(LabelledTopic(f"q{number}", f"{rng.choice(filler)} {number}", candidates))
    return topics


def write_topic_table(path, topics):
    rows = [
        f"{topic.query},{candidate.text},{candidate.label:g}\n"
        for topic in topics
        for candidate in topic.candidates
    ]
    path.write_text("query,text,label\n" + "".join(rows))
    return path
