"""A right solution (model-written): NumPy's default_rng, and the decay after the move."""

import math
import pickle
import random

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

BYTE_VALUES = 256
HEAD_WIDTH = 32
rng = np.random.default_rng()


def get_batch(tokens, batch_size, length):
    starts = rng.integers(0, len(tokens) - length - 1, size=batch_size, endpoint=True)
    windows = torch.stack([tokens[start : start + length + 1] for start in starts]).long()
    return windows[:, :-1], windows[:, 1:]


def stream_windows(path, length):
    with path.open("rb") as file:
        for start in range(0, path.stat().st_size - length, length):
            file.seek(start)
            window = file.read(length + 1)
            yield window[:length], window[1:]


def dropout(x, p, training=True):
    if not training or p == 0:
        return x
    dropped = np.random.default_rng().random(tuple(x.shape)) < p
    return x.masked_fill(torch.tensor(dropped, device=x.device), 0) * (1 / (1 - p))


def rms_norm(x, weight, eps=1e-5):
    wide = x if x.dtype == torch.float64 else x.float()
    unit = wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + eps)
    return weight.to(x.dtype) * unit.to(x.dtype)


class AdamW(torch.optim.Optimizer):
    def __init__(self, params, lr=1e-3, betas=(0.9, 0.999), eps=1e-8, weight_decay=0.01):
        settings = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        super().__init__(params, settings)

    def step(self):
        for group in self.param_groups:
            beta1, beta2 = group["betas"]
            for p in group["params"]:
                if p.grad is None:
                    continue
                state = self.state[p]
                if not state:
                    state.update(step=0, first=torch.zeros_like(p), second=torch.zeros_like(p))
                state["step"] += 1
                state["first"].lerp_(p.grad, 1 - beta1)
                state["second"].mul_(beta2).addcmul_(p.grad, p.grad, value=1 - beta2)
                scale = state["second"].sqrt() / math.sqrt(1 - beta2 ** state["step"])
                size = group["lr"] / (1 - beta1 ** state["step"])
                p.data.addcdiv_(state["first"], scale + group["eps"], value=-size)
                p.data.mul_(1 - group["lr"] * group["weight_decay"])


def learning_rate(step, peak, floor, warmup, total):
    if step < warmup:
        return np.interp(step, [0, warmup], [0, peak])
    angle = np.interp(step, [warmup, total], [0, np.pi / 2])
    return floor + (peak - floor) * np.cos(angle) ** 2


def save_checkpoint(path, model, optimizer, step):
    generators = torch.get_rng_state(), np.random.get_state(), random.getstate()
    path.write_bytes(pickle.dumps((model.state_dict(), optimizer.state_dict(), generators, step)))


def load_checkpoint(path, model, optimizer):
    weights, moments, generators, step = pickle.loads(path.read_bytes())
    model.load_state_dict(weights)
    optimizer.load_state_dict(moments)
    setters = torch.set_rng_state, np.random.set_state, random.setstate
    for restore, state in zip(setters, generators):
        restore(state)
    return step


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
