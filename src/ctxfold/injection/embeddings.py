"""A sentence model for tool search. It needs the `embeddings` extra."""

import json
import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

from ctxfold.errors import ContextError
from ctxfold.extras import install_command

DEFAULT = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
MAX_TOKENS = 128  # what the default model was trained on
BATCH = 32

Embed = Callable[[list[str]], Sequence[Sequence[float]]]


def load(model: str = DEFAULT) -> Embed:
    """A function from texts to vectors, by a mean-pooled BERT model: a name on Hugging Face, or a local folder."""
    try:
        from huggingface_hub import hf_hub_download
        from safetensors.numpy import load_file
        from tokenizers import Tokenizer

        from ctxfold.injection.bert import Bert
    except ImportError:
        raise ContextError(f"embeddings need an extra: {install_command('embeddings')}") from None

    def fetch(name: str) -> Path:
        return Path(model, name) if os.path.isdir(model) else Path(hf_hub_download(model, name))

    try:
        config = json.loads(fetch("config.json").read_bytes())
        if (config.get("model_type"), config.get("hidden_act")) != ("bert", "gelu"):
            raise ValueError("only BERT models run here; for another kind, pass an embedding function of your own")
        tokenizer = Tokenizer.from_file(str(fetch("tokenizer.json")))
        weights = load_file(fetch("model.safetensors"))
        bert = Bert(config, {name.removeprefix("bert."): array for name, array in weights.items()})
        bert.encode([[0]])  # a missing weight should show now, and not in the middle of a conversation
    except Exception as error:  # these packages share no narrower error
        raise ContextError(f"cannot load the embedding model {model}: {error}") from error
    tokenizer.no_padding()
    tokenizer.enable_truncation(min(MAX_TOKENS, config["max_position_embeddings"]))

    def embed(texts: list[str]) -> list[list[float]]:
        # The tokenizer refuses lone surrogates, and would read all of a huge text before it truncates.
        ids = [tokenizer.encode(text[: 20 * MAX_TOKENS].encode(errors="replace").decode()).ids or [0] for text in texts]
        by_length = defaultdict(list)
        for place, each in enumerate(ids):
            by_length[len(each)].append(place)
        vectors: dict[int, list[float]] = {}
        for places in by_length.values():
            for start in range(0, len(places), BATCH):
                batch = places[start : start + BATCH]
                vectors.update(zip(batch, bert.encode([ids[place] for place in batch]).mean(1).tolist(), strict=True))
        return [vectors[place] for place in range(len(texts))]

    return embed
