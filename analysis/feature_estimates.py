"""Open estimates of the four query features that the paper took from Bing; see docs/features.md.

Each reads only one query and its results, and never a body, a label or a ranker's score.
"""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from functools import lru_cache
from math import fsum
from statistics import fmean
from urllib.parse import urlsplit

from tldextract import TLDExtract
from wordfreq import zipf_frequency

from annotation.text.tokens import tokenise_text

_split_host = TLDExtract(suffix_list_urls=(), cache_dir=None)

_QUESTION_WORDS = frozenset(["how", "what", "whats", "when", "where", "which", "who", "whom", "whose", "why"])
_AUXILIARY = re.compile(
    r"(am|are|is|was|were|do|does|did|has|have|can|could|should|will|would)(n['’]?t)? \S+ \S", re.IGNORECASE
)
_URL_PATTERN = re.compile(r"\bwww\b|https?:|\w\.(com|org|net|gov|edu|co\.uk)\b|\w (com|org|net|gov|edu)$")
_LOGIN_PATTERN = re.compile(r"\b(log ?(in|on)|sign ?(in|on)|home ?page|web ?site|official site|my account)\b")
_STOP_WORDS = frozenset(["the", "of", "and", "for", "in", "at", "a", "my"])
_HOME_PATH = re.compile(r"(/[a-z]{2}([-_][a-z]{2})?)?(/(index|default|home)(\.\w+)?)?/?")

# The median surprisal of the 40,000 web queries of the TREC 2009 Million Query track, in powers of ten.
_TYPICAL_SURPRISAL = 11.5
_PREDICTOR_DEPTH = 10


def score_question(query: str) -> float:
    """Return 1 for a question, 0.5 if a question word only occurs later in `query`, and otherwise 0."""
    words = tokenise_text(query)
    if any(mark in query for mark in "?？؟¿") and not _URL_PATTERN.search(query.casefold()):
        return 1.0
    if len(words) > 1 and (words[0] in _QUESTION_WORDS or _AUXILIARY.match(query.strip())):
        return 1.0
    return 0.5 if _QUESTION_WORDS.intersection(words[1:]) and len(words) > 3 else 0.0


@lru_cache(maxsize=1 << 16)
def compute_surprisal(word: str) -> float:
    """Return -log10 of the English frequency of `word`. An unknown word has frequency 1e-8."""
    return 9 - zipf_frequency(word, "en", minimum=1)


def estimate_popularity(query: str) -> float:
    """Return a score from 0 (tail) to 1 (head), from word frequencies. The median web query gets 0.5."""
    total = sum(map(compute_surprisal, tokenise_text(query)))
    return 1 / (1 + (total / _TYPICAL_SURPRISAL) ** 2) if total else 0.0


def is_navigational(query: str, url: str) -> bool:
    """Return whether `query` asks for a site: by a URL, by words such as "login", or by `url`'s host."""
    query = query.casefold().strip()
    if score_question(query) == 1:
        return False
    if _URL_PATTERN.search(query) or _LOGIN_PATTERN.search(query):
        return True
    try:
        url_parts = urlsplit(url.casefold() if "//" in url else f"//{url.casefold()}")
    except ValueError:
        return False
    host = _split_host(url_parts.netloc)
    site = "".join(tokenise_text(f"{host.subdomain.removeprefix('www')}{host.domain}"))
    name_match = _match_site_name(tokenise_text(query), site, host.domain.replace("-", ""))
    # A home page is stronger evidence than an article, so its threshold is lower.
    return name_match >= (0.4 if _HOME_PATH.fullmatch(url_parts.path) else 0.75)


def _match_site_name(words: list[str], site: str, domain: str) -> float:
    """Return the share of `words` that the site's name matches: whole, by initials, or approximately."""
    content_words = [word for word in words if word not in _STOP_WORDS]
    if not content_words or not site:
        return 0.0
    for spelling in (words, content_words):
        if len(spelling) > 1 and "".join(word[0] for word in spelling) == domain:
            return 1.0
    whole_word_share = sum(len(word) for word in content_words if word in site) / sum(map(len, content_words))
    return max(whole_word_share, SequenceMatcher(None, "".join(words)[:100], domain).ratio())


def predict_performance(terms: Sequence[str], results: Sequence[set[str]]) -> float:
    """Predict the engine's effectiveness on a query, from 0 to 1.

    `results` holds the query terms in each result's title and snippet, in rank order. The score adds the
    first result's surprisal-weighted term coverage to its margin over the top ten.
    """
    total = sum(map(compute_surprisal, terms)) or 1
    coverages = [fsum(map(compute_surprisal, matched)) / total for matched in results[:_PREDICTOR_DEPTH]]
    margin = coverages[0] - fmean(coverages)
    return (coverages[0] + margin + 1) / 3
