"""The simulated device gives CUDA's verdicts, admits what it cannot follow, and tidies up."""

import collections
import copy
import functools
import itertools
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torchgen
from device_snippets import (
    CPU,
    DEVICE,
    RAISES,
    SNIPPETS,
    TRUE,
    Doubled,
    attend,
    causal,
    ids,
    packed,
)
from torchgen.model import FunctionSchema

from gradeprop.torch_probes import device_rules
from gradeprop.torch_probes.simulated_device import DeviceError, SimulatedDevice

each_snippet = pytest.mark.parametrize("snippet", SNIPPETS, ids=lambda snippet: snippet.name)


def matrix():
    return torch.arange(1.0, 10.0).reshape(3, 3)


def verdict_on(result, is_on_device):
    if result is True:
        return TRUE
    parts = result if isinstance(result, tuple) else [result]
    (place,) = {DEVICE if is_on_device(part) else CPU for part in parts}
    return place


@each_snippet
def test_the_simulation_gives_each_verdict(snippet):
    try:
        with SimulatedDevice() as device:
            result = snippet.run(device.place(matrix()))
        verdict = verdict_on(result, device.holds)
    except DeviceError:
        verdict = RAISES
    assert (verdict, device.unmodelled) == (snippet.verdict, False), snippet.source


@pytest.mark.skipif(not torch.cuda.is_available(), reason="not run: no CUDA device")
@each_snippet
def test_real_cuda_gives_each_verdict(snippet):
    if snippet.verdict == RAISES:
        with pytest.raises((RuntimeError, TypeError), match=r"(?i)device|cuda|not implemented for"):
            snippet.run(matrix().cuda())
    else:
        result = snippet.run(matrix().cuda())
        assert verdict_on(result, lambda tensor: tensor.is_cuda) == snippet.verdict


def kept_by_a_hook(x):
    kept = []
    x.requires_grad_().register_hook(kept.append)
    x.exp().sum().backward()
    return kept[0] + x


def kept_by_a_custom_backward(x):
    class Keeping(Doubled):
        @staticmethod
        def backward(ctx, upstream):
            kept.append(upstream * 2)
            return kept[0], None

    kept = []
    Keeping.apply(x.requires_grad_(), x.device).sum().backward()
    return kept[0] + x


def kept_by_a_module_hook(x):
    kept = []
    module = torch.nn.Tanh()
    module.register_full_backward_hook(lambda module, inputs, outputs: kept.extend(outputs))
    module(x.requires_grad_()).exp().sum().backward()
    return kept[0] + x


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "run",
    [
        lambda x: torch.vmap(torch.exp)(x) + x,
        lambda x: x.to_sparse().to_dense() + x,
        lambda x: pickle.loads(pickle.dumps(x)) + x,
        lambda x: torch.from_dlpack(x) + x,
        lambda x: torch.tensor_split(x, torch.tensor([1]))[0] + x,
        lambda x: x.to("cuda:1"),
        lambda x: torch.jit.CompilationUnit("def f(x):\n  return x * 2\n").f(x) + x,
        kept_by_a_hook,
        kept_by_a_custom_backward,
        kept_by_a_module_hook,
        lambda x: x.long()[:, :1] @ x.long()[:1],
        lambda x: x.long()[:0] @ x.long(),
        lambda x: torch.tensordot(x.long(), x.long().T),
        lambda x: torch.tensordot(x, x, dims=torch.tensor([[1], [0]])),
        lambda x: torch.normal(x.sum(), torch.tensor(1.0), (3,)),
    ],
)
def test_what_it_cannot_follow_is_admitted_and_never_refused(run):
    with SimulatedDevice() as device:
        run(device.place(matrix()))
    assert device.unmodelled


@pytest.mark.skipif(torch.cuda.is_available(), reason="not run: these calls succeed with CUDA")
@pytest.mark.parametrize(
    "run", [torch.cuda.synchronize, functools.partial(torch.Generator, device="cuda")]
)
def test_reaching_for_a_real_gpu_is_admitted(run):
    with pytest.raises((AssertionError, RuntimeError)), SimulatedDevice() as device:
        run()
    assert device.unmodelled


def test_a_failure_in_a_custom_backward_blames_nobody():
    class Failing(Doubled):
        @staticmethod
        def backward(ctx, upstream):
            raise ValueError("not where it should be")

    with pytest.raises(ValueError, match="not where"), SimulatedDevice() as device:
        Failing.apply(device.place(matrix().requires_grad_()), "cuda").sum().backward()
    assert device.unmodelled


def test_a_recurrent_layer_stays_away_from_cudnn(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "is_acceptable", lambda tensor: tensor.is_cuda)
    with SimulatedDevice() as device:
        assert device.holds(torch.nn.GRU(3, 2).cuda()(device.place(matrix()))[0])
    assert not device.unmodelled


def test_a_lazy_module_blames_nobody():
    with pytest.raises(ValueError, match="uninitialized"), SimulatedDevice() as device:
        torch.nn.LazyLinear(3).cuda()
    assert device.unmodelled


def test_an_ordinary_error_stays_the_students():
    with pytest.raises(RuntimeError, match="must match"), SimulatedDevice() as device:
        device.place(matrix()) + device.place(torch.ones(2))
    assert not device.unmodelled
    with pytest.raises(ValueError, match="cuda:0"), SimulatedDevice() as device:
        raise ValueError(f"cannot handle {device.place(matrix())!r}")
    assert not device.unmodelled


@pytest.mark.parametrize(
    ("run", "message"),
    [
        (lambda x: x @ torch.ones(3, 2), r"`matmul`.*\(3, 2\) on the CPU.*device=x\.device"),
        (lambda x: torch.ones(5, 2)[ids(x.device)], r"\(5, 2\) on the CPU was indexed.*buffers"),
        (lambda x: x.numpy(), "NumPy"),
        (lambda x: x.logaddexp(torch.tensor(0.0)), r"`logaddexp`.*\(\) on the CPU\. Unlike `\+`"),
        (lambda x: x.long() @ x.long(), "`matmul`.*torch.int64.*no matrix product for integers"),
        (lambda x: attend(x, attn_mask=~causal()), r"`MultiheadAttention`.*\(3, 3\) on the CPU"),
        (lambda x: packed(x, ids(x.device) + 1), r"`pack_padded_sequence`.*lengths\.cpu"),
        (lambda x: x.normal_(generator=torch.Generator()), "`normal_`.*generator is on the CPU"),
    ],
)
def test_the_message_names_the_operation(run, message):
    with pytest.raises(DeviceError, match=message), SimulatedDevice() as device:
        run(device.place(matrix()))


@pytest.mark.parametrize(
    "original",
    [
        matrix().T,
        matrix()[1:, ::2],
        torch.arange(3).expand(2, 3),
        torch.tensor(True),
        torch.empty(0, 2),
        matrix().requires_grad_() * 2,
        torch.nn.Parameter(matrix()),
    ],
)
def test_placing_a_tensor_changes_only_where_it_lies(original):
    before = copy.deepcopy(original.detach())
    with SimulatedDevice() as device:
        assert not device.holds(original) and device.place(original) is original
        assert device.holds(original) and not device.holds(before)
    assert not device.unmodelled and original.stride() == before.stride()
    torch.testing.assert_close(original.detach(), before, rtol=0, atol=0)


def test_values_and_gradients_are_the_cpus():
    def loss(x):
        return (x * torch.arange(3).to(x)).cpu().logsumexp(1).sum()

    x = matrix().requires_grad_()
    loss(x).backward()
    with SimulatedDevice() as device:
        placed = device.place(x)
        value = loss(placed)
    value.backward()
    assert value.detach().numpy() == loss(x).item()
    assert torch.equal(placed.grad, x.grad)


def test_a_cached_table_is_still_on_the_device_in_the_next_case():
    table = functools.cache(lambda device: torch.ones(3, device=device))
    for _ in range(2):
        with SimulatedDevice() as device:
            x = device.place(matrix())
            assert device.holds(x + table(x.device))
    assert table.cache_info().hits == 1


def test_wrapped_torch_functions_keep_their_rules(monkeypatch):
    def wrapped(function):
        return functools.wraps(function)(lambda *args, **kwargs: function(*args, **kwargs))

    for owner, name in [(torch, "ones"), (torch.Tensor, "to"), (torch.Tensor, "gather")]:
        monkeypatch.setattr(owner, name, wrapped(getattr(owner, name)))
    with SimulatedDevice() as device, pytest.raises(DeviceError, match="gather"):
        x = torch.ones(3, device="cuda")
        assert device.holds(x.gather(0, ids().to(x.device)))
        x.gather(0, ids())


def test_nothing_is_left_behind():
    def state():
        calls = [vars(script)["__call__"] for script in (torch.ScriptFunction, torch.ScriptMethod)]
        calls += [torch.autograd._engine_run_backward, torch.nn.RNNBase.flatten_parameters]
        calls.append(torch.autograd.function.BackwardCFunction.apply)
        return torch.Generator, calls, torch._C._len_torch_function_stack(), torch.ones(1).device

    before = state()
    with pytest.raises(DeviceError), SimulatedDevice() as device:
        x = device.place(matrix())
        device.place(matrix().requires_grad_()).sum().backward()
        torch.set_default_device(x.device)
        torch.ones(3).numpy()
    assert state() == before
    assert device.holds(x) and not x.is_cuda
    assert (x + torch.ones(3)).numpy()[0, 0] == 2


def test_nothing_heavy_is_imported():
    program = """
import sys, torch
from gradeprop.torch_probes.simulated_device import SimulatedDevice
with SimulatedDevice() as device:
    x = device.place(torch.ones(3))
    torch.nn.Linear(3, 3).to(x.device)(x).sum().backward()
print(sorted({"sympy", "torch._dynamo"} & sys.modules.keys()))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"


@pytest.fixture(scope="module")
def cuda_kernels():
    """For each name in torch's table, the overloads that have a CUDA kernel and mix tensors."""
    yaml = pytest.importorskip("yaml", reason="not run: a student's install has no pyyaml")
    path = Path(torchgen.__file__).parent / "packaged/ATen/native/native_functions.yaml"
    entries = yaml.load(path.read_text(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    overloads = {entry["func"].partition("(")[0]: entry for entry in entries}
    kernels = collections.defaultdict(list)
    for overload, entry in overloads.items():
        dispatch = overloads[entry.get("structured_delegate", overload)].get("dispatch", {})
        arguments = FunctionSchema.parse(entry["func"]).arguments
        parameters = [
            {"self": "input"}.get(each.name, each.name) if each.type.is_tensor_like() else "_"
            for each in arguments.flat_positional
        ]
        if "CUDA" in ", ".join(dispatch).split(", ") and len(set(parameters) - {"_"}) > 1:
            checked = entry.get("device_check") != "NoCheck"
            kernels[overload.partition(".")[0].strip("_")].append((checked, parameters))
    return dict(kernels)


def test_torch_checks_what_the_table_says(cuda_kernels):
    for name, listed in device_rules.CHECKED.items():
        for checked, parameters in cuda_kernels[name]:
            assert checked, name
            # An overload may take a number in a tensor's place, as scatter's does.
            assert all(theirs in (ours, "_") for ours, theirs in zip(listed, parameters)), name
        assert listed in [parameters[: len(listed)] for _, parameters in cuda_kernels[name]], name


def test_the_table_has_every_checked_method(cuda_kernels):
    checked = {name for name, kernels in cuda_kernels.items() if any(each for each, _ in kernels)}
    methods = {name for name in checked if hasattr(torch.Tensor, name)} - {"sspaddmm"}  # Sparse.
    assert methods - device_rules.CLAMPING <= device_rules.CHECKED.keys()
    assert not checked & (device_rules.ELEMENTWISE | device_rules.FOLLOW_FIRST)


def reaches_a_matrix_kernel(run, *tensors):
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        run(*tensors)
    return any(event.name in ("aten::mm", "aten::bmm", "aten::dot") for event in profile.events())


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "run",
    [
        *(
            functools.partial(torch.einsum, equation)
            for equation in ("ij,jk", "ij,kl->i", "ii,ij->j", "...i,i...", "...,...", "...,...->")
        ),
        *(
            functools.partial(torch.tensordot, dims=dims)
            for dims in (0, 1, 2, ([0], [-1]), ([1, 0], [0, 1]), ([1, 0], [1, 0]))
        ),
        torch.inner,
        torch.matmul,
    ],
)
def test_an_integer_product_is_refused_only_if_it_needs_a_matrix_kernel(run):
    square = matrix().long()
    factors = [square, square.T, square[:1], square[:, :1], square[:1, :1]]
    for left, right in itertools.product(factors, repeat=2):
        try:
            needs_kernel = reaches_a_matrix_kernel(run, left, right)
        except RuntimeError:
            continue
        try:
            with SimulatedDevice() as device:
                run(device.place(left), device.place(right))
        except DeviceError:
            assert needs_kernel, (left, right)
        else:
            assert device.unmodelled or not needs_kernel, (left, right)
