"""Right and wrong uses of a device, each with CUDA's verdict and where that verdict comes from.

A snippet takes `x`, a 3 x 3 float32 tensor on the device. The verdicts were read from torch's
documentation and source, not measured; the test on real CUDA is what confirms them. Paths are
those of the pytorch/pytorch repository.
"""

import copy
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from gradeprop.weights import load_weights

# Every tensor returned is on the device; every one is on the CPU; it returns True; it raises.
DEVICE, CPU, TRUE, RAISES = "device", "cpu", "true", "raises"

ITERATOR = "aten/src/ATen/TensorIterator.cpp, compute_types: one device, but for a 0-d CPU input"
CHECKED = "native_functions.yaml: no `device_check: NoCheck`, so every tensor's device is compared"
COMPOSITE = "inferred: it is made of operations whose devices native_functions.yaml compares"
INDEX = "aten/src/ATen/native/TensorAdvancedIndexing.cpp, check_indices_on_cpu_or_selfdevice"
INDEX_PUT = "aten/src/ATen/native/TensorAdvancedIndexing.cpp, _index_put_impl_"
INDEXING = "aten/src/ATen/TensorIndexing.h, set_item and handleDimInMultiDimIndexing"
WHERE = "aten/src/ATen/native/TensorCompare.cpp, where_self_out"
OP_INFO = "torch/testing/_internal/common_methods_invocations.py, its sample and error inputs"
MASKED_FILL = "aten/src/ATen/native/cuda/Indexing.cu, masked_fill__cuda"
GENERATOR = "aten/src/ATen/core/Generator.h, check_generator"
DEFAULT_DEVICE = "torch/utils/_device.py, DeviceContext"
MODULE = "torch/nn/modules/module.py, Module._apply: parameters and buffers move, and nothing else"
PARAMETER = "torch/nn/parameter.py, Parameter.__new__ and __deepcopy__"
TENSOR = "torch/_tensor.py, Tensor.__array__ and __deepcopy__"
ARGUMENTS = "torch/csrc/utils/python_arg_parser.h, toDevice"
AUTOGRAD = "torch/csrc/autograd/engine.cpp, validate_outputs: a gradient lies with its input"
NUMBER = "torch/csrc/utils/python_arg_parser.cpp: a 0-d tensor given for a number is read as one"
OVERLOAD = "native_functions.yaml compares devices, and a 0-d tensor selects the Tensor overload"
REPEAT = "aten/src/ATen/native/Repeat.cpp: it calls index_select with an index beside the repeats"
FLOATS_ONLY = "torch/testing/_internal/common_methods_invocations.py: no integer in dtypesIfCUDA"
LINEAR = "aten/src/ATen/native/Linear.cpp: only a sum over a shared dimension is a matrix product"
RECURRENT = "aten/src/ATen/native/RNN.h, check_attributes"
ATTENTION = "inferred from torch/nn/functional.py, multi_head_attention_forward"
SAME_DEVICE = "torch/_subclasses/fake_tensor.py, _find_common_device: results lie with the inputs"


def docs(name):
    return f"the docstring of torch.{name}"


class Snippet(NamedTuple):
    name: str
    verdict: str
    source: str
    run: Callable


SNIPPETS = []


def add(verdict, source, **functions):
    SNIPPETS.extend(Snippet(name, verdict, source, run) for name, run in functions.items())


def snippet(verdict, source):
    return lambda function: add(verdict, source, **{function.__name__: function})


def ids(device=None):
    return torch.tensor([2, 0, 1], device=device)


def causal(device=None):
    return torch.ones(3, 3, dtype=torch.bool, device=device).tril()


def counts(x):
    return x.long()


def assigned(tensor, index, value):
    tensor[index] = value
    return tensor


# Making tensors
add(
    DEVICE,
    ARGUMENTS,
    device_object=lambda x: x + torch.ones(3, device=x.device),
    device_string=lambda x: x + torch.arange(3, device="cuda"),
    device_string_with_index=lambda x: x + torch.eye(3, device=str(x.device)),
    device_number=lambda x: x + torch.full((3,), 2.0, device=0),
    device_made_from_number=lambda x: x + torch.rand(3, device=torch.device(x.get_device())),
)
add(
    RAISES,
    ITERATOR,
    forgotten_device=lambda x: x + torch.ones(3),
    dtype_without_device=lambda x: x * torch.arange(3, dtype=x.dtype),
    one_element_is_no_scalar=lambda x: x / torch.tensor([2.0]),
    legacy_constructor=lambda x: x - torch.Tensor([1, 2, 3]),
    from_numpy=lambda x: x + torch.from_numpy(np.ones(3)),
    comparison=lambda x: ids(x.device) == ids(),
    joined_masks=lambda x: (x > 0) & causal(),
    power=lambda x: x ** torch.ones(3),
)
add(DEVICE, docs("zeros_like"), like=lambda x: torch.zeros_like(x))
add(CPU, docs("zeros_like"), like_on_cpu=lambda x: torch.zeros_like(x, device="cpu"))
add(DEVICE, docs("Tensor.new_tensor"), new_tensor=lambda x: x.new_tensor([1, 2]))
add(DEVICE, docs("Tensor.new_zeros"), new_zeros=lambda x: x.new_zeros(2, device=None))
add(CPU, docs("Tensor.new_zeros"), new_zeros_on_cpu=lambda x: x.new_zeros(2, device="cpu"))
add(DEVICE, docs("asarray"), asarray_by_keyword=lambda x: torch.asarray(obj=x))
add(CPU, docs("arange"), length_from_the_device=lambda x: torch.arange(ids(x.device).max()))
add(CPU, docs("full"), filled_from_the_device=lambda x: torch.full((2,), x.max()))
add(CPU, docs("tensor"), list_of_device_scalars=lambda x: torch.tensor([x.min(), x.max()]))
add(
    DEVICE,
    docs("as_tensor"),
    as_tensor_keeps_the_device=lambda x: torch.as_tensor(x, dtype=torch.float64),
    as_tensor_of_an_array=lambda x: torch.as_tensor(np.ones(3), device=x.device),
)


@snippet(DEVICE, DEFAULT_DEVICE)
def default_device(x):
    with torch.device(x.device):
        return x + torch.ones(3) + nn.Linear(3, 3)(x), torch.tensor([1.0])


@snippet(CPU, DEFAULT_DEVICE)
def default_device_ends_and_gives_way(x):
    with x.device:
        inside = torch.ones(3, device="cpu")
    return inside, torch.ones(3)


# Moving tensors
add(
    DEVICE,
    docs("Tensor.to"),
    to_device=lambda x: torch.ones(3).to(x.device),
    to_keywords=lambda x: ids().to(device=x.device, dtype=x.dtype, non_blocking=True),
    to_device_and_dtype=lambda x: ids().to("cuda:0", torch.float64),
    to_number=lambda x: ids().to(0),
    to_tensor=lambda x: torch.ones(3).to(x),
    to_dtype_stays=lambda x: (x.to(torch.float64), x.to(dtype=x.dtype), x.to(None, x.dtype)),
)
add(
    CPU,
    docs("Tensor.to"),
    to_cpu=lambda x: (x.to("cpu"), x.to(torch.ones(1))),
    to_dtype_moves_nothing=lambda x: ids().to(x.dtype),
)
add(TRUE, docs("Tensor.to"), no_move_no_copy=lambda x: x.to("cuda") is x and x.cuda() is x)
add(DEVICE, docs("Tensor.cuda"), cuda=lambda x: (ids().cuda(), ids().cuda(0, non_blocking=True)))
add(DEVICE, docs("Tensor.pin_memory"), pinned=lambda x: ids().pin_memory().to(x.device))
add(CPU, docs("Tensor.cpu"), cpu=lambda x: x.cpu() + torch.ones(3))
add(DEVICE, docs("Tensor.type_as"), type_as=lambda x: x + torch.ones(3).type_as(x))
add(
    DEVICE,
    docs("Tensor.type"),
    type_by_name=lambda x: torch.ones(3).type(x.type()),
    type_by_dtype=lambda x: x.type(torch.int64),
)
add(CPU, docs("Tensor.type"), cpu_tensor_type=lambda x: x.type(torch.FloatTensor))
add(DEVICE, docs("Tensor.copy_"), copy_to_device=lambda x: x.copy_(torch.ones(3)))
add(CPU, docs("Tensor.copy_"), copy_to_cpu=lambda x: torch.ones(3, 3).copy_(x))


@snippet(RAISES, docs("Tensor.to"))
def move_whose_result_is_dropped(x):
    bias = torch.ones(3)
    bias.to(x.device)
    return x + bias


@snippet(TRUE, docs("Tensor.to"))
def a_move_copies(x):
    array = np.ones(3)
    torch.as_tensor(array, device=x.device).zero_()
    torch.from_numpy(array).to(x.device).zero_()
    x.cpu().zero_()
    return bool(array.all() and x.any())


# Reading values
add(
    RAISES,
    docs("Tensor.numpy"),
    numpy=lambda x: x.numpy(),
    detached_numpy=lambda x: x.detach().numpy(),
)
add(RAISES, TENSOR, asarray=lambda x: np.asarray(x), numpy_function=lambda x: np.exp(x))
add(
    TRUE,
    docs("Tensor.numpy"),
    cpu_numpy=lambda x: x.cpu().numpy().shape == (3, 3),
    forced_numpy=lambda x: x.numpy(force=True).shape == (3, 3),
)
add(TRUE, docs("Tensor.tolist"), item_and_tolist=lambda x: x[0, 0].item() == x.tolist()[0][0])
add(TRUE, docs("Tensor.is_cuda"), is_cuda=lambda x: x.is_cuda and not x.is_cpu)
add(TRUE, docs("Tensor.device"), device=lambda x: x.device == torch.device("cuda", 0))
add(TRUE, "torch/_tensor_str.py, _str_intern", printed=lambda x: "device='cuda:0'" in repr(x))

# Scalars
add(
    DEVICE,
    ITERATOR,
    cpu_scalar=lambda x: x / torch.tensor(3.0).sqrt(),
    cpu_scalar_first=lambda x: torch.tensor(2.0) * x,
    two_scalars=lambda x: torch.tensor(0.0) + x.sum(),
    cpu_scalar_in_place=lambda x: x.add_(torch.tensor(1.0)),
    cpu_scalar_in_maximum=lambda x: torch.maximum(x, torch.tensor(0.0)),
    python_and_numpy_numbers=lambda x: (1 - x, 2**x, 1 / x, x * np.sqrt(2), np.sqrt(2) * x),
)
add(RAISES, ITERATOR, device_scalar_with_cpu_array=lambda x: torch.ones(3) * x.sum())
add(DEVICE, WHERE, cpu_scalar_in_where=lambda x: torch.where(x > 4, x, torch.tensor(0.0)))
add(DEVICE, OP_INFO, cpu_fill_value=lambda x: x.masked_fill(x > 4, torch.tensor(0.0)))
add(RAISES, CHECKED, cpu_scalar_in_clamp=lambda x: x.clamp(min=torch.tensor(0.0)))
add(RAISES, COMPOSITE, cpu_scalar_in_stack=lambda x: torch.stack([x.sum(), torch.tensor(0.0)]))
add(
    RAISES,
    CHECKED,
    cpu_scalar_in_logaddexp=lambda x: torch.logaddexp(torch.tensor(0.0), x),
    cpu_scalar_by_keyword=lambda x: x.logaddexp2(other=torch.tensor(0.0)),
    cpu_scalar_in_checked_in_place=lambda x: counts(x).gcd_(torch.tensor(2)),
    cpu_scalar_in_index_select=lambda x: x.index_select(0, torch.tensor(1)),
    cpu_scalar_in_take=lambda x: x.take(torch.tensor(1)),
    cpu_scalar_in_equal=lambda x: torch.equal(x.sum(), torch.tensor(45.0)),
    cpu_scalar_in_addmm=lambda x: torch.addmm(torch.tensor(0.0), x, x),
    device_scalar_in_index_select=lambda x: torch.ones(3).index_select(0, ids(x.device)[0]),
    empty_cpu_index=lambda x: x.index_select(0, ids()[:0]),
)
add(
    RAISES,
    OVERLOAD,
    cpu_scalar_in_searchsorted=lambda x: torch.searchsorted(x[0], torch.tensor(2.0)),
    cpu_scalar_in_bucketize=lambda x: torch.bucketize(torch.tensor(2.0), x[0]),
    cpu_scalar_in_isin=lambda x: torch.isin(x, torch.tensor(2.0)),
    cpu_scalar_in_normal=lambda x: torch.normal(x, torch.tensor(1.0)),
)
add(
    RAISES,
    COMPOSITE,
    cpu_scalar_in_embedding=lambda x: F.embedding(torch.tensor(1), x),
    cpu_scalar_as_target=lambda x: F.cross_entropy(x[0], torch.tensor(1)),
    cpu_scalar_in_polar=lambda x: torch.polar(torch.tensor(1.0), x),
)
add(
    DEVICE,
    CHECKED,
    device_scalar_in_logaddexp=lambda x: torch.logaddexp(x.new_zeros(()), x),
    device_scalar_in_embedding=lambda x: F.embedding(ids(x.device)[0], x),
    numbers_in_searches=lambda x: (torch.searchsorted(x[0], 2.0), torch.isin(x, 2.0)),
)
add(
    DEVICE,
    NUMBER,
    cpu_scalar_as_dimension=lambda x: x.index_select(torch.tensor(1), ids(x.device)),
    cpu_scalar_as_factor=lambda x: torch.addmm(x, x, x, beta=torch.tensor(0.5)),
    cpu_scalar_as_value=lambda x: x.scatter(1, ids(x.device)[:, None], value=torch.tensor(1.0)),
    cpu_scalar_as_length=lambda x: ids(x.device).bincount(minlength=torch.tensor(5)),
    cpu_scalars_in_normal_in_place=lambda x: x.normal_(torch.tensor(0.0), torch.tensor(1.0)),
    cpu_scalar_as_smoothing=lambda x: F.cross_entropy(
        x, ids(x.device), label_smoothing=torch.tensor(0.1)
    ),
)
add(CPU, NUMBER, device_scalar_as_length=lambda x: ids().bincount(minlength=ids(x.device).max()))
add(
    DEVICE,
    "inferred: it is made of elementwise operations",
    cpu_scalar_in_composites=lambda x: (
        torch.isclose(x, torch.tensor(1.0)),
        torch.xlogy(torch.tensor(2.0), x),
    ),
)


@snippet(RAISES, ITERATOR)
def total_kept_on_the_cpu(x):
    total = torch.tensor(0.0)
    total += x.sum()
    return total


# Indexing
add(
    DEVICE,
    INDEX,
    cpu_index=lambda x: x[torch.arange(3), ids(x.device)],
    cpu_mask=lambda x: x[causal()],
    list_and_array_index=lambda x: (x[[0, 2]], x[np.array([0, 2])]),
)
add(
    RAISES,
    INDEX,
    cpu_table=lambda x: torch.ones(3, 2)[ids(x.device)],
    device_mask_on_cpu_tensor=lambda x: torch.ones(3, 3)[x > 4],
)
add(
    CPU,
    INDEXING,
    device_scalar_as_index=lambda x: torch.ones(3, 2)[ids(x.device)[0]],
    device_scalar_in_slice=lambda x: torch.ones(3, 2)[: ids(x.device)[0]],
    row_assigned_to_cpu=lambda x: assigned(torch.zeros(3, 3), 0, x[0]),
)
add(
    DEVICE,
    INDEXING,
    slice_assigned_from_cpu=lambda x: assigned(x, np.s_[:, ::2], torch.ones(3, 2)),
    one_element_assigned_by_index=lambda x: assigned(x, ids(x.device), torch.ones(1)),
)
add(
    DEVICE,
    INDEX_PUT,
    assigned_through_cpu_mask=lambda x: assigned(x, causal(), 0.0),
    accumulated_by_cpu_index=lambda x: x.index_put((ids(),), x * 2, accumulate=True),
    assigned_through_cpu_index=lambda x: assigned(x, ids(), x * 2),
)
add(
    RAISES,
    INDEX_PUT,
    cpu_values_assigned_by_index=lambda x: assigned(x, ids(x.device), torch.ones(3, 3)),
    device_values_assigned_by_index=lambda x: assigned(torch.ones(3, 3), ids(), x),
)
add(
    RAISES,
    CHECKED,
    gather=lambda x: x.gather(1, ids()[:, None]),
    index_select=lambda x: x.index_select(0, ids()),
    scatter=lambda x: torch.zeros(3, 3).scatter_(1, ids(x.device)[:, None], 1.0),
    index_add=lambda x: torch.zeros(3, 3).index_add_(0, ids(), x),
    masked_select=lambda x: x.masked_select(causal()),
    mm=lambda x: torch.mm(x, torch.eye(3)),
    cat=lambda x: torch.cat([x, torch.ones(1, 3)], dim=0),
    cat_onto_empty=lambda x: torch.cat([torch.tensor([]), x[0]]),
    equal=lambda x: torch.equal(x, torch.ones(3, 3)),
)
add(RAISES, MASKED_FILL, masked_fill=lambda x: x.masked_fill(causal(), 0.0))
add(
    RAISES,
    OP_INFO,
    where=lambda x: torch.where(causal(), x, 0.0),
    dot=lambda x: x[0].dot(torch.ones(3)),
)
add(
    RAISES,
    COMPOSITE,
    embedding=lambda x: F.embedding(ids(), x),
    matmul=lambda x: x @ torch.eye(3),
    einsum=lambda x: torch.einsum("ij,jk->ik", x, torch.eye(3)),
    cross_entropy=lambda x: F.cross_entropy(x, ids()),
    layer_norm=lambda x: F.layer_norm(x, (3,), weight=torch.ones(3)),
)

# Counting and repeating
add(
    RAISES,
    CHECKED,
    isin=lambda x: torch.isin(ids(x.device), ids()),
    isin_of_cpu_elements=lambda x: torch.isin(ids(), test_elements=ids(x.device)),
    bincount_with_cpu_weights=lambda x: torch.bincount(ids(x.device), torch.ones(3)),
    bincount_of_cpu_values=lambda x: ids().bincount(weights=x[0]),
)
add(
    RAISES,
    REPEAT,
    cpu_repeats=lambda x: x.repeat_interleave(ids(), dim=0),
    cpu_scalar_as_repeats=lambda x: x.repeat_interleave(torch.tensor(2)),
    cpu_tensor_repeated=lambda x: torch.repeat_interleave(ids(), repeats=ids(x.device)),
)
add(
    DEVICE,
    REPEAT,
    repeats=lambda x: (x.repeat_interleave(2), x.repeat_interleave(ids(x.device), dim=0)),
    cpu_scalar_as_output_size=lambda x: ids(x.device).repeat_interleave(
        ids(x.device), output_size=ids().sum()
    ),
)
add(
    DEVICE,
    CHECKED,
    counted_on_device=lambda x: (torch.isin(x, x[0]), ids(x.device).bincount(x[0])),
)

# Products of integers
add(
    RAISES,
    FLOATS_ONLY,
    integer_matmul=lambda x: counts(x) @ counts(x),
    boolean_matmul=lambda x: (x > 4) @ (x > 4),
    integer_mm=lambda x: torch.mm(mat2=x.int(), input=x.int()),
    integer_bmm=lambda x: counts(x)[None].bmm(counts(x)[None]),
    integer_mv=lambda x: counts(x).mv(ids(x.device)),
    integer_dot=lambda x: ids(x.device).dot(ids(x.device)),
    integer_addmm=lambda x: counts(x).addmm_(counts(x), counts(x)),
    integer_linear=lambda x: F.linear(counts(x), counts(x)),
    integer_bilinear=lambda x: F.bilinear(counts(x), counts(x), counts(x)[None]),
    integer_inner=lambda x: torch.inner(counts(x), counts(x)),
    integer_tensordot=lambda x: torch.tensordot(counts(x), counts(x), dims=1),
    integer_tensordot_to_a_number=lambda x: torch.tensordot(counts(x), counts(x)),
    integer_multi_dot=lambda x: torch.linalg.multi_dot([counts(x)] * 3),
    integer_einsum=lambda x: torch.einsum("ij,jk->ik", counts(x), counts(x)),
    integer_einsum_implicit=lambda x: torch.einsum("...j, ...j", [counts(x), counts(x)]),
    integer_einsum_by_lists=lambda x: torch.einsum(counts(x), [0, 1], ids(x.device), [1]),
)
add(RAISES, "inferred: it calls matmul", integer_matrix_power=lambda x: counts(x).matrix_power(2))
add(
    DEVICE,
    LINEAR,
    integer_einsum_of_one=lambda x: torch.einsum("ii", counts(x)),
    integer_einsum_elementwise=lambda x: torch.einsum("...j,...j->...j", counts(x), counts(x)),
    integer_einsum_outer=lambda x: torch.einsum("i,j", ids(x.device), ids(x.device)),
    integer_einsum_summing_one_side=lambda x: torch.einsum("ij,i->i", counts(x), ids(x.device)),
    integer_einsum_broadcast=lambda x: torch.einsum("ij,jk->ik", counts(x), counts(x)[:1]),
)
add(
    DEVICE,
    SAME_DEVICE,
    integer_outer=lambda x: torch.outer(ids(x.device), ids(x.device)),
    integers_multiplied_and_summed=lambda x: (counts(x) * counts(x)).sum(1),
    integers_converted=lambda x: F.one_hot(ids(x.device)).to(x.dtype) @ x,
    complex_matmul=lambda x: x.cfloat() @ x.cfloat(),
)
add(CPU, docs("matmul"), integer_matmul_on_cpu=lambda x: counts(x).cpu() @ ids())

# Results
add(
    DEVICE,
    SAME_DEVICE,
    transposes=lambda x: (x.T, x.mT, x.data, x.detach()),
    named_tuples=lambda x: (*x.max(dim=1), *x.sort(), *torch.topk(x, 2)),
    pieces=lambda x: (*x.chunk(3), *x, *torch.where(x > 4)),
    keyword_tensors=lambda x: torch.softmax(input=x, dim=1),
    attention=lambda x: F.scaled_dot_product_attention(x, x, x, attn_mask=causal(x.device)),
    one_hot=lambda x: F.one_hot(ids(x.device), 3) * x,
)
add(CPU, docs("Tensor.expand_as"), expand_as=lambda x: torch.ones(3).expand_as(x))
add(DEVICE, docs("Tensor.view_as"), view_as=lambda x: x.view_as(torch.ones(9)))
add(DEVICE, TENSOR, deep_copy=lambda x: copy.deepcopy({"x": x})["x"])

# Generators
add(
    DEVICE,
    GENERATOR,
    device_generator=lambda x: torch.rand(
        3, device=x.device, generator=torch.Generator(device=x.device).manual_seed(0)
    ),
    drawn_on_cpu_then_moved=lambda x: torch.rand(3, generator=torch.Generator()).to(x),
    sampling=lambda x: torch.multinomial(x, 1, generator=torch.Generator("cuda")),
)
add(
    RAISES,
    GENERATOR,
    cpu_generator=lambda x: torch.rand(3, device=x.device, generator=torch.Generator()),
    cpu_generator_in_sampling=lambda x: torch.multinomial(x, 1, generator=torch.Generator()),
    device_generator_on_cpu=lambda x: torch.rand(3, generator=torch.Generator(x.device)),
)


@snippet(TRUE, docs("Generator.device"))
def generators_know_their_device(x):
    generators = [torch.Generator(), torch.Generator(x.device), torch.default_generator]
    places = [each.device.type for each in generators if isinstance(each, torch.Generator)]
    return places == ["cpu", "cuda", "cpu"]


# Modules
class Shifted(nn.Module):
    def __init__(self, buffer=True):
        super().__init__()
        self.linear = nn.Linear(3, 3)
        if buffer:
            self.register_buffer("table", torch.ones(3), persistent=False)
        else:
            self.table = torch.ones(3)

    def forward(self, x):
        return self.linear(x) + self.table


def weights(x):
    return {"linear.weight": x, "linear.bias": nn.Parameter(x[0].clone())}


add(
    DEVICE,
    MODULE,
    module_to=lambda x: Shifted().to(x.device)(x),
    module_to_tensor=lambda x: Shifted().to(x)(x),
    module_to_number=lambda x: Shifted().to(0)(x),
    module_cuda=lambda x: Shifted().cuda().double()(x.double()),
    module_to_empty=lambda x: Shifted().to("meta").to_empty(device=x.device).table,
    module_with_weights=lambda x: load_weights(Shifted(), weights(x))(x),
    table_moved_when_used=lambda x: x + Shifted(buffer=False).to(x.device).table.to(x.device),
)
add(CPU, MODULE, module_back=lambda x: Shifted().cuda().cpu()(x.cpu()))
add(
    RAISES,
    MODULE,
    module_not_moved=lambda x: Shifted()(x),
    table_is_no_buffer=lambda x: load_weights(Shifted(buffer=False), weights(x))(x),
    layers_in_a_plain_list=lambda x: InPlainList().to(x.device).layers[0](x),
)
add(
    DEVICE,
    PARAMETER,
    parameter=lambda x: nn.Parameter(x) @ x,
    module_made_on_device=lambda x: nn.Embedding(3, 2, device=x.device)(ids(x.device)),
    module_deep_copy=lambda x: copy.deepcopy(Shifted().to(x.device))(x),
)


class InPlainList(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = [nn.Linear(3, 3)]


@snippet(DEVICE, docs("Tensor.copy_"))
def state_loaded_from_the_cpu(x):
    module = Shifted().to(x.device)
    module.load_state_dict(Shifted().state_dict())
    return module(x)


@snippet(DEVICE, MODULE)
def library_block(x):
    block = nn.TransformerEncoderLayer(3, 1, 4, batch_first=True).to(x.device)
    return block(x[None], ~causal(x.device)), block.eval()(x[None])


# Recurrent layers
def state(device=None):
    return torch.zeros(1, 3, 2, device=device)


def recur(layer, x, *hidden):
    return layer(3, 2).to(x.device)(x.expand(2, 3, 3), *hidden)[0]


def step(cell, x, *hidden):
    return cell(3, 2).to(x.device)(x, *hidden)


def packed(x, lengths):
    return pack_padded_sequence(x.expand(3, 3, 3), lengths, enforce_sorted=False)


add(
    RAISES,
    RECURRENT,
    rnn_with_cpu_state=lambda x: recur(nn.RNN, x, state()),
    gru_with_cpu_state=lambda x: recur(nn.GRU, x, state()),
    lstm_with_cpu_state=lambda x: recur(nn.LSTM, x, (state(), state())),
    lstm_with_cpu_memory=lambda x: recur(nn.LSTM, x, (state(x.device), state())),
    gru_not_moved=lambda x: nn.GRU(3, 2)(x),
    packed_with_cpu_state=lambda x: nn.GRU(3, 2).to(x.device)(
        pack_padded_sequence(x.expand(3, 3, 3), [3, 2, 1]), state()
    ),
)
add(
    RAISES,
    COMPOSITE,
    rnn_cell_with_cpu_state=lambda x: step(nn.RNNCell, x, state()[0]),
    gru_cell_with_cpu_state=lambda x: step(nn.GRUCell, x, state()[0]),
    lstm_cell_with_cpu_memory=lambda x: step(nn.LSTMCell, x, (state(x.device)[0], state()[0])),
)
add(
    DEVICE,
    RECURRENT,
    default_state=lambda x: (recur(nn.RNN, x), recur(nn.LSTM, x), *step(nn.LSTMCell, x)),
    device_state=lambda x: (
        recur(nn.GRU, x, state(x.device)),
        step(nn.GRUCell, x, state(x.device)[0]),
    ),
)
add(
    RAISES,
    docs("nn.utils.rnn.pack_padded_sequence"),
    lengths_on_the_device=lambda x: packed(x, ids(x.device) + 1),
)


@snippet(TRUE, docs("nn.utils.rnn.PackedSequence"))
def lengths_stay_on_the_cpu(x):
    output, (hidden, _) = nn.LSTM(3, 2).to(x.device)(packed(x, ids() + 1))
    padded, lengths = pad_packed_sequence(output)
    return padded.is_cuda and hidden.is_cuda and lengths.is_cpu and output.batch_sizes.is_cpu


# Attention
def attend(x, **options):
    return nn.MultiheadAttention(3, 1).to(x.device)(x, x, x, **options)[0]


def encoder_layer(x):
    return nn.TransformerEncoderLayer(6, 2, 4, batch_first=True).to(x.device)


def encoder(x):
    return nn.TransformerEncoder(encoder_layer(x), 1)


def sequence(x):
    return x.repeat(1, 1, 2)


def padding(device=None):
    return torch.tensor([[False, False, True]], device=device)


add(
    RAISES,
    ATTENTION,
    cpu_attention_mask=lambda x: attend(x, attn_mask=~causal()),
    cpu_attention_mask_without_weights=lambda x: attend(x, attn_mask=~causal(), need_weights=False),
    cpu_padding_mask=lambda x: attend(x, key_padding_mask=padding()[0]),
    causal_hint_with_weights=lambda x: attend(x, attn_mask=~causal(), is_causal=True),
    cpu_mask_in_a_layer=lambda x: encoder_layer(x)(sequence(x), ~causal()),
    cpu_padding_in_a_layer=lambda x: encoder_layer(x)(sequence(x), None, padding()),
    causal_hint_with_padding=lambda x: encoder_layer(x)(
        sequence(x), ~causal(), padding(x.device), is_causal=True
    ),
)
add(
    RAISES,
    CHECKED,
    cpu_padding_in_an_encoder=lambda x: encoder(x).eval()(sequence(x), None, padding()),
)
add(
    DEVICE,
    ATTENTION,
    device_masks=lambda x: attend(
        x, attn_mask=~causal(x.device), key_padding_mask=padding(x.device)[0]
    ),
    causal_hint_drops_the_mask=lambda x: encoder_layer(x)(sequence(x), ~causal(), is_causal=True),
    encoder_finds_the_mask_causal=lambda x: encoder(x)(
        sequence(x), nn.Transformer.generate_square_subsequent_mask(3)
    ),
)
add(
    CPU,
    ATTENTION,
    causal_hint_drops_a_device_mask=lambda x: encoder_layer(x).cpu()(
        sequence(x).cpu(), ~causal(x.device), is_causal=True
    ),
)


# Gradients
class Doubled(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, device):
        ctx.device = x.device
        ctx.save_for_backward(x)
        return x * torch.full((3,), 2.0, device=device)

    @staticmethod
    def backward(ctx, upstream):
        (x,) = ctx.saved_tensors
        return upstream * (torch.ones(3, device=ctx.device) + torch.ones(3).to(x.device)), None


add(DEVICE, SAME_DEVICE, custom_forward=lambda x: Doubled.apply(x, x.device))
add(RAISES, ITERATOR, custom_forward_on_cpu=lambda x: Doubled.apply(x, None))


@snippet(DEVICE, AUTOGRAD)
def custom_backward(x):
    Doubled.apply(x.requires_grad_(), x.device).sum().backward()
    return x.grad + x


@snippet(DEVICE, AUTOGRAD)
def training_step(x):
    module = Shifted().to(x.device)
    F.cross_entropy(module(x), ids(x.device)).backward()
    for parameter in module.parameters():
        parameter.data -= 0.1 * parameter.grad
    return module(x), module.linear.weight.grad


@snippet(RAISES, ITERATOR)
def momentum_on_the_cpu(x):
    x.requires_grad_().sum().backward()
    return torch.zeros(x.shape) + x.grad


@snippet(RAISES, ITERATOR)
def mistake_after_grad(x):
    (slope,) = torch.autograd.grad(x.requires_grad_().exp().sum(), x)
    return slope + torch.ones(3)


@snippet(DEVICE, AUTOGRAD)
def backward_inside_backward(x):
    class Recomputed(Doubled):
        @staticmethod
        def backward(ctx, upstream):
            with torch.enable_grad():
                x = ctx.saved_tensors[0].detach().requires_grad_()
                Doubled.apply(x, ctx.device).backward(upstream)
            return x.grad, None

    return torch.autograd.grad(Recomputed.apply(x.requires_grad_(), x.device).sum(), x)


@snippet(DEVICE, AUTOGRAD)
def second_derivative(x):
    (slope,) = torch.autograd.grad(x.requires_grad_().pow(3).sum(), x, create_graph=True)
    return torch.autograd.grad((slope * x).sum(), [x])


@snippet(TRUE, AUTOGRAD)
def gradients_cross_a_move(x):
    on_cpu = torch.ones(3, 3, requires_grad=True)
    total = on_cpu.to(x.device) + x.requires_grad_()
    gradients = torch.autograd.grad(total, [on_cpu, x], torch.ones_like(x))
    return [gradient.is_cuda for gradient in gradients] == [False, True]
