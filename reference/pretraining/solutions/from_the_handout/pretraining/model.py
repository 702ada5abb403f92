import torch
import torch.nn.functional as F
from torch import Tensor, nn

BYTE_VALUES = 256
HEAD_WIDTH = 32


def dropout(x: Tensor, p: float, training: bool = True) -> Tensor:
    if not training or p == 0:
        return x
    keep = torch.rand(x.shape, device=x.device) >= p
    return x * keep / (1 - p)


def rms_norm(x: Tensor, weight: Tensor, eps: float = 1e-05) -> Tensor:
    wide = x.to(torch.promote_types(x.dtype, torch.float32))
    scale = torch.rsqrt(wide.square().mean(-1, keepdim=True) + eps)
    return (wide * scale * weight).to(x.dtype)


class RMSNorm(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))

    def forward(self, x: Tensor) -> Tensor:
        return rms_norm(x, self.weight)


class Block(nn.Module):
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
        q, k, v = self.qkv(x).unflatten(-1, (3, -1, HEAD_WIDTH)).permute(2, 0, 3, 1, 4)
        heads = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        return self.merge(heads.transpose(1, 2).flatten(2))

    def forward(self, x: Tensor) -> Tensor:
        x = x + dropout(self.attend(self.norm1(x)), self.dropout_rate, self.training)
        hidden = F.gelu(self.up(self.norm2(x)))
        return x + dropout(self.down(hidden), self.dropout_rate, self.training)


class ByteModel(nn.Module):
    def __init__(self, length: int, width: int, layers: int, dropout_rate: float = 0.0) -> None:
        super().__init__()
        self.token = nn.Embedding(BYTE_VALUES, width)
        self.position = nn.Embedding(length, width)
        self.blocks = nn.Sequential(*(Block(width, dropout_rate) for _ in range(layers)))
        self.final_norm = RMSNorm(width)
        for table in (self.token, self.position):
            nn.init.normal_(table.weight, std=0.02)

    def forward(self, ids: Tensor) -> Tensor:
        x = self.token(ids) + self.position.weight[: ids.shape[1]]
        return self.final_norm(self.blocks(x)) @ self.token.weight.T


def load_model(weights: dict[str, Tensor]) -> nn.Module:
    length, width = weights["position.weight"].shape
    layers = sum(name.endswith(".qkv.weight") for name in weights)
    model = ByteModel(length, width, layers)
    model.load_state_dict(weights)
    return model.eval()
