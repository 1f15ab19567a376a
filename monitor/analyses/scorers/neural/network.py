"""A pretrained encoder and its tokenizer, from a folder or the Hugging Face hub."""

import json
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError
from safetensors.numpy import load_file
from tokenizers import Tokenizer, Truncation

from detectors.scorers.encoder import Encoder, Tokens

_SPACE_MARKS = ("\u0120", "\u2581")


class Network:
    def __init__(self, name: str) -> None:
        self._name = name
        self.config: dict[str, Any] = json.loads(self._file("config.json").read_bytes())
        self.encoder = Encoder(self.config, load_file(self._file("model.safetensors")))
        self._tokenizer = Tokenizer.from_file(str(self._file("tokenizer.json"))).compile()

    def tokens(self, texts: Sequence[str | tuple[str, str]], limit: int | None = None) -> list[Tokens]:
        """Each text, or pair of texts, is cut to what the encoder can read."""
        cut = Truncation(min(limit or self.encoder.max_tokens, self.encoder.max_tokens))
        encodings = (self._tokenizer.encode(text, padding=None, truncation=cut) for text in texts)
        return [Tokens(encoding.ids, encoding.type_ids) for encoding in encodings]

    def word_starts(self, tokens: Tokens) -> list[int]:
        """The place of each word's first token. Punctuation and the tokenizer's markers are no words."""
        is_wordpiece, places, within_word = self.config["model_type"] == "bert", [], False
        for place, piece in enumerate(self._tokenizer.decode_tokens(tokens.ids)):
            # WordPiece marks the tokens that continue a word, and the others mark those that follow a space.
            continues = piece.startswith("##") if is_wordpiece else not piece.startswith(_SPACE_MARKS)
            is_word = any(map(str.isalnum, self._tokenizer.decode([tokens.ids[place]])))
            if is_word and not (continues and within_word):
                places.append(place)
            within_word = is_word
        return places

    def optional_settings(self, file: str) -> dict[str, Any]:
        try:
            return dict(json.loads(self._file(file).read_bytes()))
        except (EntryNotFoundError, FileNotFoundError):
            return {}

    def _file(self, file: str) -> Path:
        folder = Path(self._name)
        return folder / file if folder.is_absolute() else Path(hf_hub_download(self._name, file))


@cache
def load_network(name: str) -> Network:
    """Scorers that name the same model share it. A folder is named by its absolute path."""
    return Network(name)
