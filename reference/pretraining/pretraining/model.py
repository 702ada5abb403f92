"""Two layers for you to write, and the language model that uses them.

Both layers follow these rules:

- Inputs are finite, and are left unchanged.
- The result has the shape, the dtype and the device of `x`.
- Gradients reach every tensor that is passed in.

The model is given. You may change it, as long as `load_model` keeps its promise.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

BYTE_VALUES = 256
HEAD_WIDTH = 32


def dropout(x: Tensor, p: float, training: bool = True) -> Tensor:
    """Set each element of `x` (any shape) to 0 with probability `p`, and divide the rest by 1 − p.

    The division keeps each element's expected value. `p` is at least 0, and below 1.

    - Each element is dropped or kept by itself, anew in every call.
    - If `training` is false, the result equals `x`.
    - Use any random generator, but do not seed it with a constant in each call.

    Example: with p = 0.2, the element 4 becomes 0 with probability 0.2, and otherwise 5.
    """
    # BEGIN SOLUTION
    if not training:
        return x
    kept = torch.rand(x.shape, device=x.device) >= p
    return x * kept / (1 - p)
    # END SOLUTION


def rms_norm(x: Tensor, weight: Tensor, eps: float = 1e-5) -> Tensor:
    """Divide each vector of `x` (..., D) by its root mean square, then multiply by `weight` (D,).

        y = x / √(mean(x²) + eps) ⊙ weight

    The mean is over the last axis. Nothing is subtracted, and there is no bias.

    `x` is float16, bfloat16, float32 or float64. `weight` has the same dtype, or is float32 beside
    a half-precision `x`. The result must be right for any float16 `x`, although float16 ends at
    65,504 and so cannot hold 300². So compute in float32, or in float64 if `x` is float64, and
    give the result the dtype of `x`.

    Example: x = [1, 7], weight = [2, 1] and eps = 0 give [0.4, 1.4].
    """
    # BEGIN SOLUTION
    wide = x.to(torch.promote_types(x.dtype, torch.float32))
    mean_square = wide.square().mean(dim=-1, keepdim=True)
    return (wide / torch.sqrt(mean_square + eps) * weight).to(x.dtype)
    # END SOLUTION


class RMSNorm(nn.Module):
    """Given: holds the gain for your `rms_norm`."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))

    def forward(self, x: Tensor) -> Tensor:
        return rms_norm(x, self.weight)


class Block(nn.Module):
    """Given: causal self-attention, then a feed-forward layer, each after a norm."""

    def __init__(self, width: int, dropout_rate: float) -> None:
        super().__init__()
        self.dropout_rate = dropout_rate
        self.norm1 = RMSNorm(width)
        self.qkv = nn.Linear(width, 3 * width, bias=False)
        self.merge = nn.Linear(width, width, bias=False)
        self.norm2 = RMSNorm(width)
        self.up = nn.Linear(width, 4 * width, bias=False)
        self.down = nn.Linear(4 * width, width, bias=False)

    def attend(self, x: Tensor) -> Tensor:
        # (B, T, 3 · width) to three of (B, heads, T, HEAD_WIDTH).
        q, k, v = self.qkv(x).unflatten(-1, (3, -1, HEAD_WIDTH)).permute(2, 0, 3, 1, 4)
        heads = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        return self.merge(heads.transpose(1, 2).flatten(2))

    def forward(self, x: Tensor) -> Tensor:
        x = x + dropout(self.attend(self.norm1(x)), self.dropout_rate, self.training)
        hidden = F.gelu(self.up(self.norm2(x)))
        return x + dropout(self.down(hidden), self.dropout_rate, self.training)


class ByteModel(nn.Module):
    """Given: a decoder-only Transformer. `width` is a multiple of HEAD_WIDTH."""

    def __init__(self, length: int, width: int, layers: int, dropout_rate: float = 0.0) -> None:
        super().__init__()
        self.token = nn.Embedding(BYTE_VALUES, width)
        self.position = nn.Embedding(length, width)
        self.blocks = nn.Sequential(*(Block(width, dropout_rate) for _ in range(layers)))
        self.final_norm = RMSNorm(width)
        # The token table is also the output layer: small entries make the first guess uniform.
        for table in (self.token, self.position):
            nn.init.normal_(table.weight, std=0.02)

    def forward(self, ids: Tensor) -> Tensor:
        """Bytes (B, T) to logits (B, T, 256). Those at position t predict the byte at t + 1."""
        x = self.token(ids) + self.position.weight[: ids.shape[1]]
        return self.final_norm(self.blocks(x)) @ self.token.weight.T


def load_model(weights: dict[str, Tensor]) -> nn.Module:
    """Given: the model that the tensors of weights.safetensors belong to, ready to be scored.

    The checks call the result on int64 bytes (B, T), with T from 1 to 64. It must return logits
    (B, T, 256), in which position t predicts the byte at t + 1 from the bytes up to t. It must not
    be random, so dropout is off. If you change the model, keep this true.
    """
    length, width = weights["position.weight"].shape
    layers = sum(name.endswith(".qkv.weight") for name in weights)
    model = ByteModel(length, width, layers)
    model.load_state_dict(weights)
    return model.eval()
