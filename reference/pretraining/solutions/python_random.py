"""A right solution (model-written): the standard library's `random`, and atomic checkpoints."""

import math
import random

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

BYTE_VALUES = 256
HEAD_WIDTH = 32


def get_batch(tokens, batch_size, length):
    windows = tokens.long().unfold(0, length + 1, 1)
    chosen = windows[random.choices(range(len(windows)), k=batch_size)]
    return chosen[:, :-1].contiguous(), chosen[:, 1:].contiguous()


def stream_windows(path, length):
    def window(start):
        with path.open("rb") as file:
            file.seek(start)
            content = file.read(length + 1)
        return content[:-1], content[1:]

    return map(window, range(0, path.stat().st_size - length, length))


def dropout(x, p, training=True):
    if not training:
        return x.clone()
    factors = [0.0 if random.random() < p else 1 / (1 - p) for _ in range(x.numel())]
    return x * torch.tensor(factors, dtype=x.dtype, device=x.device).reshape(x.shape)


def rms_norm(x, weight, eps=1e-5):
    wide = x.float() if x.element_size() == 2 else x
    rms = ((wide * wide).sum(-1) / x.shape[-1] + eps) ** 0.5
    return (weight * wide / rms[..., None]).type_as(x)


class AdamW(torch.optim.Optimizer):
    def __init__(self, params, lr=1e-3, betas=(0.9, 0.999), eps=1e-8, weight_decay=0.01):
        settings = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        super().__init__(params, settings)

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            b1, b2 = group["betas"]
            for p in (p for p in group["params"] if p.grad is not None):
                state = self.state[p]
                t = state["t"] = state.get("t", 0) + 1
                m = state.setdefault("m", torch.zeros_like(p))
                v = state.setdefault("v", torch.zeros_like(p))
                m += (1 - b1) * (p.grad - m)
                v += (1 - b2) * (p.grad**2 - v)
                direction = m / (1 - b1**t) / (torch.sqrt(v / (1 - b2**t)) + group["eps"])
                p -= group["lr"] * (direction + group["weight_decay"] * p)


def learning_rate(step, peak, floor, warmup, total):
    if step >= total:
        return floor
    if step >= warmup:
        share = 0.5 + 0.5 * math.cos((step - warmup) * math.pi / (total - warmup))
        return share * peak + (1 - share) * floor
    return step / warmup * peak


def save_checkpoint(path, model, optimizer, step):
    generators = [random.getstate(), np.random.get_state(legacy=False), torch.get_rng_state()]
    draft = path.with_suffix(".part")
    torch.save([step, model.state_dict(), optimizer.state_dict(), *generators], draft)
    draft.replace(path)


def load_checkpoint(path, model, optimizer):
    step, weights, moments, of_python, of_numpy, of_torch = torch.load(path, weights_only=False)
    model.load_state_dict(weights)
    optimizer.load_state_dict(moments)
    random.setstate(of_python)
    np.random.set_state(of_numpy)
    torch.set_rng_state(of_torch)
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
