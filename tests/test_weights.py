"""`load_weights`, on the ways in which students build modules."""

import functools

import pytest
import torch
from torch import nn

from gradeprop import load_weights


def doubles(module):
    return {name: torch.rand_like(p, dtype=torch.float64) for name, p in module.named_parameters()}


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.Sequential(nn.Linear(3, 2, bias=False), nn.Sequential(nn.Linear(2, 3))),
        lambda: nn.Sequential(*[nn.Linear(3, 3)] * 2),
        lambda: nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3)),
        lambda: nn.TransformerEncoderLayer(3, 1, 4, dropout=0),
        lambda: nn.GRU(3, 2),
    ],
    ids=["nested", "one layer twice", "buffers", "attention", "recurrent"],
)
def test_it_answers_as_after_load_state_dict(make):
    weights, x = doubles(make()), torch.rand(4, 3, dtype=torch.float64)
    theirs = make().double()
    theirs.load_state_dict(weights, strict=False)
    torch.testing.assert_close(load_weights(make(), weights)(x), theirs(x))


def test_tied_parameters_stay_tied_and_gradients_reach_the_case():
    model = nn.Sequential(nn.Linear(1, 1, bias=False), nn.Linear(1, 1, bias=False))
    model[1].weight = model[0].weight
    weight = nn.Parameter(torch.tensor([[3.0]]))
    load_weights(model, {"0.weight": weight})(torch.ones(1)).backward()
    assert weight.grad.item() == 6


class WithAliases(nn.Linear):
    def __init__(self):
        super().__init__(1, 1)
        self.listed = [self.weight]
        self._gates = {"only": (self.weight, self.bias)}
        self.cache = {"empty": []}

    def forward(self, x):
        weight, bias = self._gates["only"]
        return x @ self.listed[0] @ weight + bias


def test_parameters_kept_in_plain_containers_are_replaced_too():
    module, weight = WithAliases(), nn.Parameter(torch.tensor([[3.0]]))
    cache = module.cache
    result = load_weights(module, {"weight": weight, "bias": torch.ones(1)})(torch.ones(1))
    result.backward()
    assert (result.item(), weight.grad.item()) == (10, 6) and module.cache is cache


def test_training_leaves_plain_weights_unchanged():
    weights = {"weight": torch.ones(1, 1)}
    nn.init.zeros_(load_weights(nn.Linear(1, 1, bias=False), weights).weight)
    assert weights["weight"].item() == 1


class WithParameter(nn.Linear):
    def __init__(self):
        super().__init__(1, 1)
        self.own = nn.Parameter(torch.ones(1))


class WithBuffer(nn.Linear):
    def __init__(self):
        super().__init__(1, 1)
        self.register_buffer("own", torch.ones(1), persistent=False)


class WithItsOwnTo(nn.Linear):
    def __init__(self):
        super().__init__(1, 1)
        self.own = torch.ones(1)

    def to(self, **where):
        self.own = self.own.to(**where)
        return super().to(**where)


class WithItsOwnApply(nn.Linear):
    def __init__(self):
        super().__init__(1, 1)
        self.own = torch.ones(1)

    def _apply(self, move):
        self.own = move(self.own)
        return super()._apply(move)


@pytest.mark.parametrize("kind", [WithParameter, WithBuffer, WithItsOwnTo, WithItsOwnApply])
def test_a_students_own_tensors_follow_the_weights(kind):
    module = load_weights(kind(), doubles(nn.Linear(1, 1)))
    assert module.own.dtype == module.weight.dtype == torch.float64


def test_a_missing_or_misshapen_parameter_is_named():
    with pytest.raises(LookupError, match="Linear has no parameter named 'bias'"):
        load_weights(nn.Linear(1, 1, bias=False), doubles(nn.Linear(1, 1)))
    with pytest.raises(ValueError, match=r"'weight' has shape \(1, 2\), not \(1, 1\)"):
        load_weights(nn.Linear(2, 1), doubles(nn.Linear(1, 1)))


KEEPING = {
    "a view": lambda self: setattr(self, "kept", self.weight.T) or (lambda: self.kept.T),
    "a slice in a list": lambda self: (
        setattr(self, "kept", [self.weight[1:]]) or (lambda: self.kept[0])
    ),
    "a buffer": lambda self: self.register_buffer("kept", self.weight.t()) or (lambda: self.kept.T),
    "a closure": lambda self: (lambda weight: lambda: weight)(self.weight),
    "a partial": lambda self: functools.partial(torch.t, self.weight.T),
}


@pytest.mark.parametrize("keep", KEEPING.values(), ids=KEEPING)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_what_init_made_of_a_parameter_follows_it(keep, dtype):
    module = nn.Linear(2, 3, bias=False)
    module.fetch = keep(module)
    weight = nn.Parameter(torch.arange(6.0, dtype=dtype).view(2, 3).T)
    last_row = load_weights(module, {"weight": weight}).fetch()[-1]
    last_row.sum().backward()
    assert torch.equal(last_row, weight[-1]) and weight.grad.sum(1).tolist() == [0, 0, 2]
