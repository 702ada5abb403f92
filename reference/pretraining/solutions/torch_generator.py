"""A right solution (model-written): a torch.Generator of its own, which checkpoints save too."""

import math
import random

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

BYTE_VALUES = 256
HEAD_WIDTH = 32
generator = torch.Generator().manual_seed(1234)


def get_batch(tokens, batch_size, length):
    chances = torch.ones(len(tokens) - length)
    starts = torch.multinomial(chances, batch_size, replacement=True, generator=generator).tolist()
    return tuple(
        torch.stack([tokens.narrow(0, start + shift, length) for start in starts]).to(torch.int64)
        for shift in (0, 1)
    )


def stream_windows(path, length):
    held = b""
    with path.open("rb") as file:
        while chunk := file.read(2**16):
            held += chunk
            while len(held) > length:
                yield held[:length], held[1 : length + 1]
                held = held[length:]


def dropout(x, p, training=True):
    if not training:
        return x
    kept = torch.empty(x.shape).bernoulli_(1 - p, generator=generator).bool()
    return torch.where(kept.to(x.device), x / (1 - p), 0)


def rms_norm(x, weight, eps=1e-5):
    wide = x.double()
    scale = (torch.einsum("...d,...d", wide, wide) / x.shape[-1] + eps).rsqrt()
    return (wide * scale.unsqueeze(-1) * weight.double()).to(x.dtype)


class AdamW(torch.optim.Optimizer):
    def __init__(self, params, lr=1e-3, betas=(0.9, 0.999), eps=1e-8, weight_decay=0.01):
        settings = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        super().__init__(params, settings)

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            for p in group["params"]:
                if p.grad is not None:
                    self.update(p, group["lr"], group["betas"], group["eps"], group["weight_decay"])

    def update(self, p, lr, betas, eps, weight_decay):
        state = self.state[p]
        state["t"] = state.get("t", 0) + 1
        corrected = []
        for name, beta, value in zip("mv", betas, (p.grad, p.grad * p.grad)):
            state[name] = state.get(name, 0.0) * beta + value * (1 - beta)
            corrected.append(state[name] / (1 - beta ** state["t"]))
        p.copy_(p * (1 - lr * weight_decay) - lr * corrected[0] / (corrected[1] ** 0.5 + eps))


def learning_rate(step, peak, floor, warmup, total):
    if step < warmup:
        return peak / warmup * step
    left = max(total - step, 0) / (total - warmup)
    return floor + (peak - floor) * math.sin(left * math.pi / 2) ** 2


def save_checkpoint(path, model, optimizer, step):
    states = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": step}
    states["torch"] = torch.random.get_rng_state(), generator.get_state()
    states["others"] = np.random.get_state(), random.getstate()
    with path.open("wb") as file:
        torch.save(states, file)


def load_checkpoint(path, model, optimizer):
    states = torch.load(path, map_location="cpu", weights_only=False)
    optimizer.load_state_dict(states["optimizer"])
    model.load_state_dict(states["model"])
    torch.random.set_rng_state(states["torch"][0])
    generator.set_state(states["torch"][1])
    np.random.set_state(states["others"][0])
    random.setstate(states["others"][1])
    return states["step"]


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
