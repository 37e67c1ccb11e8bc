from support.fixtures import quick_retries, short_grace, start, store  # noqa: F401
