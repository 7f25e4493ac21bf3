"""Input size limits. Each is well above real use, and docs/files.md lists them."""

MB, GB = 10**6, 10**9

MAX_FILE_BYTES = 50 * GB  # on disk, and again once unpacked
MAX_UPLOAD_BYTES = 2 * GB
MAX_COMPRESSION_RATIO = 500  # applies once the unpacked size exceeds RATIO_EXEMPT_BYTES
RATIO_EXEMPT_BYTES = 50 * MB
MAX_WORKBOOK_BYTES = 1 * GB  # unpacked; a workbook's strings are held in memory
MAX_SHEET_ROWS = 1_048_576  # Excel's limit
MAX_ROW_LENGTH = 50 * MB
MAX_BODY_LENGTH = 10 * MB
MAX_TEXT_LENGTH = 20_000  # a query, description, URL, title, snippet or structured field
MAX_FIELDS = 50  # structured fields of a study
MAX_FIELD_NAME_LENGTH = 60
MAX_ID_BYTES = 1000
MAX_PAIRS = 1_000_000
MAX_LINES = 10_000_000  # of one file of labels, or of one run
