"""Extract the text of a PDF."""

import re
from threading import Lock

import pypdfium2

from annotation.formats.html import limits
from jobs.errors import InputError

_PDFIUM_LOCK = Lock()  # PDFium is not thread-safe


def read_pdf(source: bytes) -> tuple[str, list[str]]:
    """Return the title and paragraphs of a PDF, or raise InputError if it is unreadable or too long."""
    try:
        with _PDFIUM_LOCK, pypdfium2.PdfDocument(source) as pdf:
            if len(pdf) > limits.PDF_PAGES:
                raise InputError(f"the PDF has more than {limits.PDF_PAGES:,} pages")
            pages = [page.get_textpage().get_text_range() for page in pdf]
            return pdf.get_metadata_value("Title"), [
                part for page in pages for part in _split_paragraphs(page)
            ]
    except pypdfium2.PdfiumError as error:
        raise InputError("the PDF is damaged or needs a password") from error


def _split_paragraphs(page: str) -> list[str]:
    """Join a page's lines into paragraphs, each ended by a line well short of the typical length."""
    lines = re.split("[\r\n]+", page)
    typical_length = sorted(map(len, lines))[len(lines) * 3 // 4]
    return "".join(line + ("\n" if len(line) < 0.8 * typical_length else " ") for line in lines).split("\n")
