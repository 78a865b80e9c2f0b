"""The string methods that Python 3.6 lacks."""


def without_prefix(text: str, prefix: str) -> str:
    return text[len(prefix):] if text.startswith(prefix) else text


def without_suffix(text: str, suffix: str) -> str:
    return text[:len(text) - len(suffix)] if text.endswith(suffix) else text
