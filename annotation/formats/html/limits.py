"""Limits on the size and structure of a page. Each is well above what real pages need."""

PAGE_BYTES = 20_000_000  # after decompression
PAGE_TAGS = 500_000
NESTING = 400
REOPENED_TAGS = 1_000_000  # the parser copies each unclosed <b> or <font> into every later paragraph
REOPENED_BYTES = 20_000_000  # and it copies their attributes
ATTRIBUTES = 50  # per tag; the rest are dropped
DISTINCT_NAMES = 10_000  # of tags and attributes
PDF_PAGES = 2_000

TOO_LARGE = f"the page is larger than {PAGE_BYTES // 1_000_000} MB"
TOO_DEEP = f"the page's elements are nested more than {NESTING} deep"
