"""A pretend CUDA device, on any build of torch.

Tensors stay on the CPU, and their storage carries a mark of where they are meant to be. A marked
tensor says `cuda`, refuses NumPy and tensors of the host, and follows CUDA's autocast rules in the
main. Each wait of the host for the device is noted with the line that caused it.

It shows nothing of speed, kernels, real memory or NCCL.
"""

import contextlib
import sys
from collections import Counter
from unittest import mock

import torch
import torch.nn.functional as functional
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

CUDA = torch.device("cuda", 0)
HOST, DEVICE, EITHER = "cpu", "cuda", "either"
"""`EITHER` is for what torch makes for itself, on the device of an operand that we do not see."""

_WAITING = {"_local_scalar_dense", "nonzero", "masked_select", "equal", "bincount", "_unique2"}
_WAITING |= {"unique_dim", "unique_consecutive", "_linalg_check_errors", "masked_scatter_backward"}
_INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}
_IN_FLOAT32 = {"softmax", "log_softmax", "layer_norm", "sum", "cumsum", "exp", "log", "pow"}
_IN_FLOAT32 |= {"rsqrt", "norm", "normalize", "logsumexp", "cross_entropy", "mse_loss", "__pow__"}
"""What CUDA's autocast widens and the CPU's does not."""
_FROM_DATA = {torch.tensor, torch.as_tensor, Tensor.new_tensor}


def place_of(tensor):
    return getattr(tensor.untyped_storage(), "place", HOST)


def _put(values, place):
    for tensor in _tensors(values):
        tensor.untyped_storage().place = place
    return values


def _tensors(values):
    if isinstance(values, list | tuple):
        return [tensor for each in values for tensor in _tensors(each)]
    return [values] if isinstance(values, Tensor) else []


class Waits(Counter):
    """By the innermost line outside torch."""

    def note(self):
        frame = sys._getframe()
        while frame.f_globals["__name__"].startswith(("torch", __name__)):
            frame = frame.f_back
        self[f"{frame.f_globals['__name__']}:{frame.f_lineno}"] += 1


class _Operations(TorchDispatchMode):
    """Sees every kernel, the backward pass's too, and puts its result where its operands are."""

    def __init__(self, waits):
        super().__init__()
        self.waits = waits

    @classmethod
    def _should_skip_dynamo(cls):
        return False  # Nothing is compiled, and the guard against it doubles the time.

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        name, operands = (
            operation.overloadpacket.__name__,
            _tensors([args, *(kwargs or {}).values()]),
        )
        places = {place_of(tensor) for tensor in operands}
        if DEVICE in places:
            self._check(name, args, operands)
        result = operation(*args, **kwargs or {})
        if operation.is_view or operation._schema.is_mutable:
            if DEVICE in places:
                _put([each for each in _tensors(result) if place_of(each) == EITHER], DEVICE)
            return result
        return _put(result, DEVICE if DEVICE in places else HOST if HOST in places else EITHER)

    def _check(self, name, args, operands):
        strays = [tensor for tensor in operands if place_of(tensor) == HOST and tensor.ndim]
        if name in _INDEXING and place_of(args[0]) != HOST:
            indices = _tensors(args[1])
            if any(index.dtype == torch.bool or place_of(index) == HOST for index in indices):
                self.waits.note()
        elif name in _WAITING or (name == "copy_" and strays):
            self.waits.note()
        elif strays:
            raise RuntimeError(f"Expected all tensors to be on the same device, in {name}.")


class _Calls(TorchFunctionMode):
    """Sees what Python asks of torch, and answers for the device."""

    def __init__(self, waits):
        super().__init__()
        self.waits = waits

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), getattr(function, "__name__", "")
        there = bool(args) and isinstance(args[0], Tensor) and place_of(args[0]) == DEVICE
        if name == "__get__":
            answers = {"device": CUDA, "is_cuda": True, "is_cpu": False} if there else {}
            asked = getattr(function.__self__, "__name__", "")
            return answers[asked] if asked in answers else function(*args)
        if name in ("to", "cpu", "cuda"):
            return self._move(args[0], args[1:] if name == "to" else (name,), kwargs)
        if there and name in ("numpy", "__array__"):
            raise TypeError("can't convert cuda:0 device type tensor to numpy.")
        if there and name == "__deepcopy__":
            return _put(function(*args), DEVICE)
        if there and name == "tolist":
            self.waits.note()
        if there and name in _IN_FLOAT32 and torch.is_autocast_enabled("cpu"):
            args = [_widened(each) for each in args]
        if function in _FROM_DATA or kwargs.get("device") is not None:
            return self._make(function, args, kwargs, there)
        result = function(*args, **kwargs)
        if isinstance(result, Tensor) and place_of(result) == EITHER:
            _put(result, DEVICE if there else HOST)
        return result

    def _make(self, function, args, kwargs, there):
        place = torch.device(kwargs.get("device") or (DEVICE if there else HOST)).type
        if place == "meta":
            return function(*args, **kwargs)
        if kwargs.get("device") is not None:
            kwargs["device"] = HOST
        made = function(*args, **kwargs)
        if function in _FROM_DATA:
            if not (there and function is not Tensor.new_tensor):
                _put(made, HOST)
            return self._move(made, (place,), {})
        return _put(made, place)

    def _move(self, tensor, args, kwargs):
        copy = kwargs.pop("copy", False)
        device, dtype, non_blocking, _ = torch._C._nn._parse_to(*args, **kwargs)
        place = place_of(tensor) if device is None else device.type
        if args and isinstance(args[0], Tensor):
            place = place_of(args[0])
        if place == "meta" or tensor.is_meta:
            return tensor.to(*args, **kwargs)
        if (place == DEVICE) == (place_of(tensor) == DEVICE):
            return tensor.to(dtype or tensor.dtype, copy=copy)
        if place != DEVICE or not non_blocking:
            self.waits.note()
        return _put(tensor.to(dtype or tensor.dtype, copy=True), place)


def _widened(value):
    half = isinstance(value, Tensor) and value.dtype in (torch.float16, torch.bfloat16)
    return value.float() if half else value


class _Generator(torch.Generator):
    def __new__(cls, device="cpu"):
        return super().__new__(cls)


@contextlib.contextmanager
def pretend_cuda(*, bf16=True):
    """In this block there is a `cuda:0`. Gives the `Waits`. Without `bf16` it is like a T4."""
    waits, autocast, group = (
        Waits(),
        torch.autocast.__init__,
        torch._C._group_tensors_by_device_and_dtype,
    )
    attend = functional.scaled_dot_product_attention

    def grouped(lists, *rest):
        groups = group(lists, *rest).items()
        return {(found[0][0][0].device, dtype): found for (_, dtype), found in groups}

    def attended(*arguments, **keywords):
        assert not (arguments[0].is_cuda and torch.backends.cuda.cudnn_sdp_enabled())
        return attend(*arguments, **keywords)

    stand_ins = {
        "torch.cuda.device_count": lambda: 1,
        "torch.cuda.get_device_name": lambda device=None: "Pretend GPU",
        "torch.cuda.is_bf16_supported": lambda including_emulation=True: bf16,
        "torch.cuda.is_current_stream_capturing": lambda: False,
        "torch.cuda.manual_seed": torch.default_generator.manual_seed,
        "torch.cuda.amp.common.amp_definitely_not_available": lambda: False,
        "torch.Generator": _Generator,
        "torch.autocast.__init__": lambda self, device_type, *a, **k: autocast(
            self, "cpu", *a, **k
        ),
        "torch._C._group_tensors_by_device_and_dtype": grouped,
        "torch.nn.functional.scaled_dot_product_attention": attended,
    }
    with contextlib.ExitStack() as stack:
        for name, stand_in in stand_ins.items():
            stack.enter_context(mock.patch(name, stand_in))
        stack.enter_context(_Operations(waits))
        stack.enter_context(_Calls(waits))
        yield waits
