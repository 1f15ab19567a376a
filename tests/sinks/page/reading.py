"""Reading the page's HTML as a person would."""

import re
from html import unescape


def text(html):
    body = re.sub(r"<(style|script|svg)\b.*?</\1>", "", html, flags=re.DOTALL)
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", body)).split())


def section(html, title):
    """The text of the first card with this title."""
    return text(re.search(f'<section[^>]* data-key="{title}">(.*?)</section>', html, re.DOTALL)[1])


def tiles(html, title):
    card = re.search(f'<section[^>]* data-key="{title}">(.*?)</section>', html, re.DOTALL)[1]
    return {text(name): text(value) for name, value in re.findall("<dt>(.*?)</dt><dd><b>(.*?)</b>", card)}
