"""Text processing without Django: normalisation, tokens, hashing, snippets and BM25."""
