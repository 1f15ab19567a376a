"""The forward pass of BERT, RoBERTa and DeBERTa-v3 encoders, on weights named as Hugging Face names them.

PyTorch's Linux wheel brings gigabytes of CUDA libraries, and not every model is published as ONNX.
These encoders are a few matrix products, so numpy runs them from their safetensors weights.
"""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy.special import erf, softmax

from detectors.column import Array

_DEBERTA_V3 = {
    "relative_attention": True,
    "share_att_key": True,
    "norm_rel_ebd": "layer_norm",
    "position_biased_input": False,
    "type_vocab_size": 0,
}
# For each family, the layers of its classification head.
_HEADS = {
    "bert": ("pooler.dense", "classifier"),
    "roberta": ("classifier.dense", "classifier.out_proj"),
    "deberta-v2": ("pooler.dense", "classifier"),
}


class Tokens(NamedTuple):
    ids: Sequence[int]
    types: Sequence[int]


class Encoder:
    """Sequences are laid end to end, so no work goes on padding."""

    def __init__(self, config: Mapping[str, Any], weights: Mapping[str, Array]) -> None:
        """Raises `ValueError` for an architecture that it would not compute faithfully."""
        self._family = family = config.get("model_type", "")
        self._relative = family == "deberta-v2"
        _check(config, family)
        self._config = config
        self._weights = {
            _plain_name(name, family): array.astype(np.float32, copy=False) for name, array in weights.items()
        }
        self._heads: int = config["num_attention_heads"]
        self._first_position: int = config["pad_token_id"] + 1 if family == "roberta" else 0
        self.layers: int = config["num_hidden_layers"]
        self.max_tokens: int = config["max_position_embeddings"] - self._first_position
        if self._relative:
            self._buckets = _buckets(self.max_tokens, config["position_buckets"])
            distances = self._norm(self._weights["encoder.rel_embeddings.weight"], "encoder.LayerNorm")
            self._distances = [self._project(distances, layer)[:2] for layer in range(self.layers)]

    def states(self, batch: Sequence[Tokens], layers: int | None = None) -> list[Array]:
        """For each sequence, a vector for each token, after the first `layers` layers."""
        edges = np.cumsum([0, *(len(tokens.ids) for tokens in batch)]).tolist()
        parts = [slice(*ends) for ends in pairwise(edges)]
        hidden = self._norm(np.concatenate([self._embed(tokens) for tokens in batch]), "embeddings.LayerNorm")
        for layer in range(layers or self.layers):
            name = f"encoder.layer.{layer}."
            query, key, value = self._project(hidden, layer)
            mixed = [self._attention(query[:, part], key[:, part], layer) @ value[:, part] for part in parts]
            attended = np.concatenate(mixed, 1).swapaxes(0, 1).reshape(hidden.shape)
            hidden += self._linear(attended, name + "attention.output.dense")
            hidden = self._norm(hidden, name + "attention.output.LayerNorm")
            hidden += self._linear(
                _gelu(self._linear(hidden, name + "intermediate.dense")), name + "output.dense"
            )
            hidden = self._norm(hidden, name + "output.LayerNorm")
        return [hidden[part] for part in parts]

    def probabilities(self, batch: Sequence[Tokens]) -> Array:
        """A sequence classifier's answer: a row for each sequence, and a column for each label."""
        pooler, classifier = _HEADS[self._family]
        pooled = self._linear(np.array([states[0] for states in self.states(batch)]), pooler)
        logits = self._linear(_gelu(pooled) if self._relative else np.tanh(pooled), classifier)
        probabilities: Array = softmax(logits, axis=1)
        return probabilities

    def _embed(self, tokens: Tokens) -> Array:
        vectors: Array = self._weights["embeddings.word_embeddings.weight"][list(tokens.ids)]
        if not self._relative:
            positions = self._weights["embeddings.position_embeddings.weight"][self._first_position :]
            types = self._weights["embeddings.token_type_embeddings.weight"]
            vectors += positions[: len(vectors)] + types[np.minimum(tokens.types, len(types) - 1)]
        return vectors

    def _project(self, hidden: Array, layer: int) -> list[Array]:
        """Queries, keys and values, each of shape (heads, tokens, width)."""
        name = f"encoder.layer.{layer}.attention.self.{{}}{'_proj' if self._relative else ''}"
        return [
            self._linear(hidden, name.format(role)).reshape(len(hidden), self._heads, -1).swapaxes(0, 1)
            for role in ("query", "key", "value")
        ]

    def _attention(self, query: Array, key: Array, layer: int) -> Array:
        scores = query @ key.swapaxes(1, 2)
        if self._relative:
            # DeBERTa adds content-to-position and position-to-content terms (He et al. 2021, section 3.1).
            count = query.shape[1]
            buckets, places = self._buckets[:count, :count], np.arange(count)
            first = buckets[0, -1]
            queries, keys = (each[:, first : buckets[-1, 0] + 1] for each in self._distances[layer])
            scores += (query @ keys.swapaxes(1, 2))[:, places[:, None], buckets - first]
            scores += (key @ queries.swapaxes(1, 2))[:, places, buckets - first]
        shares: Array = softmax(scores / math.sqrt(query.shape[2] * (3 if self._relative else 1)), axis=2)
        return shares

    def _linear(self, inputs: Array, name: str) -> Array:
        outputs: Array = inputs @ self._weights[name + ".weight"].T
        outputs += self._weights[name + ".bias"]
        return outputs

    def _norm(self, inputs: Array, name: str) -> Array:
        outputs: Array = inputs - inputs.mean(1, keepdims=True)
        outputs /= np.sqrt((outputs * outputs).mean(1, keepdims=True) + self._config["layer_norm_eps"])
        outputs *= self._weights[name + ".weight"]
        outputs += self._weights[name + ".bias"]
        return outputs


def _check(config: Mapping[str, Any], family: str) -> None:
    if family not in _HEADS:
        raise ValueError(f"its model_type is {family!r}, not one of {', '.join(_HEADS)}")
    expected: dict[str, Any] = {"hidden_act": "gelu", "position_embedding_type": "absolute"}
    if family == "deberta-v2":
        expected |= _DEBERTA_V3 | {"conv_kernel_size": 0, "max_relative_positions": -1}
    for key, value in expected.items():
        if config.get(key, value) != value:
            raise ValueError(f"its {key} is {config[key]!r}, and only {value!r} is supported")


def _plain_name(name: str, family: str) -> str:
    """Without the prefix of a model that has a head, and with today's names for the oldest BERT files."""
    name = name.removeprefix(family.removesuffix("-v2") + ".")
    return name.replace("LayerNorm.gamma", "LayerNorm.weight").replace("LayerNorm.beta", "LayerNorm.bias")


def _buckets(tokens: int, buckets: int) -> Array:
    """The row of the relative embeddings for each query and key: exact nearby, logarithmic further off."""
    distances = np.subtract.outer(np.arange(tokens), np.arange(tokens))
    near = buckets // 2
    scaled = np.log(np.maximum(np.abs(distances), near) / near) / np.log((tokens - 1) / near)
    far = (np.ceil(scaled * (near - 1)) + near).astype(int) * np.sign(distances)
    rows: Array = np.clip(np.where(np.abs(distances) <= near, distances, far) + buckets, 0, 2 * buckets - 1)
    return rows


def _gelu(inputs: Array) -> Array:
    outputs: Array = erf(inputs * math.sqrt(0.5))
    outputs += 1
    outputs *= inputs
    outputs *= 0.5
    return outputs
