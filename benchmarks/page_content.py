"""The share of real pages' main content, and of their boilerplate, that extraction keeps in the body."""

import os
import time
from pathlib import Path

from tests.support.labelled_pages import count_found_passages, read_labelled_pages


def main() -> None:
    from resiliparse.extract.html2text import extract_plain_text

    from annotation.formats.html.extract import decode_text, extract_page

    pages = list(read_labelled_pages(Path(os.environ["QRELAB_TEST_DATA"])))
    readers = {
        "Qrelab": lambda source: extract_page(source).body,
        "Resiliparse, main content": lambda source: extract_plain_text(
            decode_text(source), main_content=True
        ),
    }
    for name, read in readers.items():
        start = time.perf_counter()
        texts = [(entry, read(source)) for entry, source in pages]
        rate = len(pages) / (time.perf_counter() - start)
        content_rate, boilerplate_rate = (
            f"{results}/{total} = {results / total:.1%}" for results, total in count_found_passages(texts)
        )
        print(f"{name}: content {content_rate}, boilerplate {boilerplate_rate}, {rate:.0f} pages a second")


if __name__ == "__main__":
    main()
