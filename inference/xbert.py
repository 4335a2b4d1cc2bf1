"""XBert: a BERT-style encoder, the XBert layer on every token, and a classification head on their mean.

Training fits this module, the torch engine runs it, and the int8 graph is exported from it.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from schemas.manifest import Architecture
from schemas.verdict import LABELS


class Attention(nn.Module):
    def __init__(self, heads: int) -> None:
        super().__init__()
        self.heads = heads

    def forward(self, query_key_value: Tensor, mask: Tensor | None) -> Tensor:
        query, key, value = torch.unflatten(query_key_value, -1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        visible = None if mask is None else mask[:, None, None, :]
        return functional.scaled_dot_product_attention(query, key, value, visible).transpose(1, 2).flatten(2)


class Block(nn.Module):
    def __init__(self, architecture: Architecture, dropout: float) -> None:
        super().__init__()
        hidden, epsilon = architecture.hidden_size, architecture.layer_norm_epsilon
        self.query_key_value = nn.Linear(hidden, 3 * hidden)
        self.attention = Attention(architecture.attention_heads)
        self.attention_output = nn.Linear(hidden, hidden)
        self.attention_norm = nn.LayerNorm(hidden, epsilon)
        self.expand = nn.Linear(hidden, architecture.feed_forward_size)
        self.contract = nn.Linear(architecture.feed_forward_size, hidden)
        self.output_norm = nn.LayerNorm(hidden, epsilon)
        self.dropout = nn.Dropout(dropout)

    def forward(self, states: Tensor, mask: Tensor | None) -> Tensor:
        attended = self.attention_output(self.attention(self.query_key_value(states), mask))
        states = self.attention_norm(states + self.dropout(attended))
        transformed = self.contract(functional.gelu(self.expand(states)))
        output: Tensor = self.output_norm(states + self.dropout(transformed))
        return output


class Encoder(nn.Module):
    def __init__(self, architecture: Architecture, dropout: float) -> None:
        super().__init__()
        embedding, hidden = architecture.embedding_size, architecture.hidden_size
        self.tokens = nn.Embedding(architecture.vocabulary_size, embedding)
        self.positions = nn.Parameter(torch.zeros(architecture.window, embedding))
        self.embedding_norm = nn.LayerNorm(embedding, architecture.layer_norm_epsilon)
        self.projection = nn.Identity() if embedding == hidden else nn.Linear(embedding, hidden)
        self.dropout = nn.Dropout(dropout)
        self.blocks = nn.ModuleList(Block(architecture, dropout) for _ in range(architecture.layers))

    def forward(self, tokens: Tensor, mask: Tensor | None) -> Tensor:
        embedded = self.embedding_norm(self.tokens(tokens) + self.positions[: tokens.shape[1]])
        states: Tensor = self.projection(self.dropout(embedded))
        for block in self.blocks:
            states = block(states, mask)
        return states


class XBert(nn.Module):
    def __init__(self, architecture: Architecture, dropout: float = 0.0) -> None:
        super().__init__()
        hidden = architecture.hidden_size
        self.architecture = architecture
        self.encoder = Encoder(architecture, dropout)
        self.xbert_layer = nn.Sequential(nn.Linear(hidden, hidden), nn.LayerNorm(hidden), nn.Dropout(dropout))
        self.head = nn.Sequential(
            nn.Linear(hidden, hidden), nn.Tanh(), nn.Dropout(dropout), nn.Linear(hidden, len(LABELS))
        )

    def forward(self, tokens: Tensor, mask: Tensor | None = None) -> Tensor:
        """Logits by label. `mask` marks the real tokens; without one, all are real."""
        states = self.xbert_layer(self.encoder(tokens, mask))
        if mask is None:
            pooled = states.mean(1)
        else:
            shares = (mask / mask.sum(1, keepdim=True)).to(states.dtype)
            pooled = (states * shares[..., None]).sum(1)
        logits: Tensor = self.head(pooled)
        return logits
