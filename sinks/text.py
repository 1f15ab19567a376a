"""Users' text on a terminal."""


def printable(text: str) -> str:
    """Control characters are spelled out, so that data cannot move the cursor or forge a line."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in text)
