"""The limits on requests. This module imports nothing, so that `tagjax --help` can show them."""

DEFAULT_HOST = "127.0.0.1"
DEFAULT_PORT = 5000  # as in Annif
TOKEN_VARIABLE = "TAGJAX_TOKEN"

MAX_BODY_BYTES = 4_000_000
MAX_TEXT_LENGTH = 200_000
MAX_TITLE_LENGTH = 10_000
MAX_FEATURES = 100_000
MAX_EXPLAINED_LIMIT = 100
MAX_BATCH_DOCUMENTS = 32  # as in Annif
MAX_LEARN_DOCUMENTS = 1_000
MAX_TAGS = 256
MAX_NAME_LENGTH = 1_000
MAX_FORM_FIELDS = 1_000
MAX_LIMIT = 2**31 - 1  # Annif's `limit` is an int32
