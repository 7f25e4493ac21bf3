"""Text normalisation, tokenisation, stop words and query term matching."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

# Characters that a browser drops or replaces, which would shift every later offset.
_UNRENDERABLE = re.compile("[\x00-\x08\x0e-\x1f\x7f-\x9f\ud800-\udfff\ufeff\ufffe\uffff]")
_LINE_ENDS = ("\r\n", "\r", "\x0b", "\x0c", "\x85", "\u2028", "\u2029")
_PLAIN_ASCII = bytes([9, 10, *range(32, 127)])
_MAY_CHANGE = re.compile("[^\xa0-\u02ff\u2010-\u2027\u2030-\u205e€™]")

# Combining marks belong to their word, though `\w` leaves them out.
_COMBINING_MARKS = "\u0300-\u036f\u0591-\u05bd\u05c1\u05c2\u05c7\u064b-\u065f\u0670\u0900-\u0963\u0966-\u0dff"
_SYLLABIC = "\u3005\u3041-\u3096\u30a1-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7a3\U00020000-\U0003ffff"
_ALPHABETIC = "\u0e01-\u0eff\u1000-\u1049\u1780-\u17d3"  # Thai, Lao, Burmese, Khmer
UNSPACED = re.compile(f"([{_SYLLABIC}]+)|[{_ALPHABETIC}]+")
_WORD = re.compile(rf"[\w{_COMBINING_MARKS}]+")
_LATIN = "[0-9a-z\xc0-\xd6\xd8-\xf6\xf8-\u017f]"
_ASCII_WORDS = bytes(ord(c) if c.isascii() and c.isalnum() else 32 for c in map(chr, range(256)))
_CLITIC = re.compile(r"(?<=\w)['’](?:s|t|d|m|re|ve|ll)\b", re.IGNORECASE)
_PARTICLES = re.compile("[\u3041-\u3096]+")
_SUFFIXES = ("", "s", "es", "ed", "ing", "e", "y", "ies", "ied")
_MAX_TERMS = 64


def normalise_text(text: str) -> str:
    """Return `text` in the stored form: NFC, LF line ends, no control characters, stripped."""
    return clean_text(text).strip()


def clean_text(text: str) -> str:
    """Return a fragment of text in the stored form, keeping leading and trailing white space."""
    # Most text is already normalised, and testing only its non-ASCII characters is ten times faster.
    unusual = text.encode(errors="surrogatepass").translate(None, _PLAIN_ASCII).decode(errors="surrogatepass")
    if not _MAY_CHANGE.search(unusual):
        return text
    for line_end in _LINE_ENDS:
        if line_end[0] in unusual:
            text = text.replace(line_end, "\n")
    return unicodedata.normalize(
        "NFC", _UNRENDERABLE.sub("", text) if _UNRENDERABLE.search(unusual) else text
    )


def compute_body_digest(body: str) -> str:
    """Return the hash of a normalised `body`, or "" if it is empty."""
    return hashlib.sha256(body.encode()).hexdigest()[:32] if body else ""


def tokenise_text(text: str) -> list[str]:
    """Return case-folded runs of letters and digits, then overlapping n-grams of scripts without spaces."""
    if text.isascii():
        return text.lower().encode().translate(_ASCII_WORDS).decode().split()
    words, runs = _split_by_script(text.casefold())
    return words + [gram for run in runs for gram in _make_ngrams(run)]


def compute_token_share(query: str, text: str) -> float:
    """Return the share of the distinct tokens of `query` that occur in `text`, or NaN if it has none."""
    terms, text_tokens = set(tokenise_text(query)), set(tokenise_text(text))
    matches = sum(term in text_tokens or bool(UNSPACED.match(term) and term in text) for term in terms)
    return matches / len(terms) if terms else float("nan")


@lru_cache(maxsize=512)
def compile_term_pattern(query: str) -> re.Pattern[str]:
    """Return a pattern for the words of `query` and their inflections, without stop words."""
    words, runs = _split_by_script(_CLITIC.sub("", query))
    stop_words = _select_stop_words(word.lower() for word in words)
    # "US" and "WHO" are acronyms, unless the whole query is upper case.
    acronyms = set() if query.isupper() else {word for word in words if word.isupper() and len(word) > 1}
    terms = [word for word in words if word.lower() not in stop_words or word in acronyms]
    ngrams = [ngram for run in runs for ngram in _make_ngrams(run)]
    ngrams = [ngram for ngram in ngrams if not _PARTICLES.fullmatch(ngram)] or ngrams
    if not terms and not ngrams:
        terms = words
    patterns = []
    if terms := list(dict.fromkeys(terms))[:_MAX_TERMS]:
        # A Latin word may touch Chinese text, which needs no space before it.
        letter = _LATIN if "".join(terms).isascii() else rf"(?:[^\W_]|[{_COMBINING_MARKS}])"
        case_sensitive = {word for word in acronyms if word.lower() in stop_words}
        forms = (f"(?-i:{term})" if term in case_sensitive else _match_inflections(term) for term in terms)
        patterns.append(f"(?<!{letter})(?:{'|'.join(forms)})(?!{letter})")
    for size in sorted(set(map(len, ngrams)), reverse=True):
        options = "|".join(sorted({ngram for ngram in ngrams[:_MAX_TERMS] if len(ngram) == size})) or "(?!)"
        patterns.append(f"(?:(?={options}).)+.{{{size - 1}}}[\u0e31\u0e33-\u0e3a\u0e47-\u0e4e]*")
    return re.compile("|".join(patterns) or "(?!)", re.IGNORECASE)


def _split_by_script(text: str) -> tuple[list[str], list[re.Match[str]]]:
    """Return the words of `text`, and its runs of scripts without spaces."""
    runs = list(UNSPACED.finditer(text))
    return _WORD.findall((UNSPACED.sub(" ", text) if runs else text).replace("_", " ")), runs


def _make_ngrams(run: re.Match[str]) -> list[str]:
    size = 2 if run[1] else 3
    return [run[0][start : start + size] for start in range(max(len(run[0]) - size, 0) + 1)]


def _match_inflections(word: str) -> str:
    """Return a pattern for `word` and its regular English inflections."""
    if not (word.isascii() and word.isalpha() and len(word) > 2):
        return word
    word = word.lower()
    bases = {word.removesuffix(suffix) for suffix in _SUFFIXES} - {""}
    bases |= {base + base[-1] for base in bases} | {base[:-1] for base in bases if base[-2:] == base[-1] * 2}
    from Stemmer import Stemmer  # type: ignore[import-not-found]  # A bare GPU host lacks it.

    stem = Stemmer("english", 0).stemWord
    forms = {base + suffix for base in bases for suffix in _SUFFIXES}
    inflections = sorted(form for form in forms if stem(form) == stem(word))
    prefix = inflections[0]
    while not inflections[-1].startswith(prefix):
        prefix = prefix[:-1]
    return f"{prefix}(?:{'|'.join(form.removeprefix(prefix) for form in inflections)})"


def parse_word_set(line: str) -> frozenset[str]:
    """Return the set of the space-separated words in `line`."""
    return frozenset(line.split())


ENGLISH_STOP_WORDS = parse_word_set(
    "a about am an and any are as at be been being but by can could did do does doing don doesn for from had "
    "has have he her him his how i if in into is it its me my of on or our she should so some such than that "
    "the their them then there these they this those to us was we were what when where which who whom whose "
    "why will with would you your"
)
_OTHER_STOP_WORDS = [
    "am auf das dem den der des die ein eine einen für ich im ist man mit sind und von was wie zu zum",
    "au aux ce comment d dans de des du en est et l la le les pour qu que quel qui sur un une à",
    "al como con cómo de del el en es la las los para por que qué se son un una y",
    "che come con da del della di e gli il la le per si un una è",
    "ao com como da das de do dos e em na no o os para por que um uma é",
    "de een en het hoe met op te van voor wat zijn",
    "в для и из к как на о по с у что это",
]


def _select_stop_words(words: Iterable[str]) -> frozenset[str]:
    """Return English stop words, plus any language's with two in `words`: "die" alone is a content word."""
    foreign = set(words) - ENGLISH_STOP_WORDS
    languages = map(parse_word_set, _OTHER_STOP_WORDS)
    return ENGLISH_STOP_WORDS.union(*(language for language in languages if len(language & foreign) > 1))
