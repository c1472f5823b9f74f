"""Each linear or convolutional layer is one made-up kernel on the way forward, and two on the way back."""

import functools
import os
import re
import sys
import types

import torch

from made_up_cuda import Plan, attach, own_file
from made_up_cuda.stream import Call, Section, attach_waits

QUEUE_SECONDS = 0.06
EMPTY_CACHE_SECONDS = 0.05
WAITING = ("item", "cpu", "tolist", "nonzero", "__float__", "__int__", "__bool__")
COLLECTIVES = re.compile(r"_?(all_?(reduce|gather|to_?all)|reduce|broadcast|barrier|send|recv|gather|scatter)\w*")
layers_to_go_back = 0


def forward(*arguments, **keywords):
    global layers_to_go_back
    layers_to_go_back += torch.is_grad_enabled()
    return Plan(arguments, keywords, kernels=1)


def backward(*arguments, **keywords):
    global layers_to_go_back
    layers, layers_to_go_back = layers_to_go_back, 0
    return Plan(arguments, keywords, kernels=2 * layers)


def is_cuda(value):
    return isinstance(value, str | torch.device) and str(value).startswith("cuda")


def to(tensor, *arguments, **keywords):
    values = (*arguments, *keywords.values())
    # Accelerate believes that it runs on the CPU, but this is where it would copy a batch to the GPU.
    copies = sys._getframe(1).f_code.co_name == "send_to_device"
    copies |= any(is_cuda(value) or (isinstance(value, str) and value == "cpu") for value in values)
    arguments = ["cpu" if is_cuda(value) else value for value in arguments]
    keywords = {name: "cpu" if is_cuda(value) else value for name, value in keywords.items()}
    return Plan((tensor, *arguments), keywords, waits=copies and not keywords.get("non_blocking"))


def cuda(tensor, device=None, non_blocking=False):
    return Plan((tensor, "cpu"), {}, waits=not non_blocking)


def with_globals(function, **replaced):
    """The copy has the frame of the real function."""
    return types.FunctionType(function.__code__, function.__globals__ | replaced, None, function.__defaults__)


def time_waits_for_workers(number):
    """Trainer and Lightning fetch batches themselves, so the job has no line at which to time this."""
    iterator = torch.utils.data.dataloader._MultiProcessingDataLoaderIter
    iterator._get_data = Section(number, iterator._get_data)


def waiting_once(start):
    """Under gloo, a second wait for a send or a receive never ends."""
    return lambda *arguments: types.SimpleNamespace(wait=functools.cache(start(*arguments).wait))


def time_collectives():
    """Each collective runs for real over gloo, at once and to its end. DDP's own would pass Python by."""
    attach_waits(own_file("MADE_UP_WAIT_FILE"))
    group, parallel = torch.distributed.ProcessGroup, torch.nn.parallel.DistributedDataParallel
    for name in filter(COLLECTIVES.fullmatch, dir(group)):
        start = getattr(group, name)
        setattr(group, name, Call(waiting_once(start) if name.startswith(("send", "recv")) else start, True))
    initialize = parallel.__init__

    def with_a_hook(self, *arguments, **keywords):
        from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook

        initialize(self, *arguments, **keywords)
        self.register_comm_hook(self.process_group, allreduce_hook)

    parallel.__init__ = with_a_hook


def install():
    attach(QUEUE_SECONDS)
    if "MADE_UP_WAIT_FILE" in os.environ:
        time_collectives()
    if number := int(os.environ.get("MADE_UP_LOADER_SECTION", 0)):
        time_waits_for_workers(number)
    for name in ("linear", "conv1d", "conv2d"):
        setattr(torch.nn.functional, name, Call(getattr(torch.nn.functional, name), forward))
    torch.addmm = Call(torch.addmm, forward)
    engine = torch.autograd.Variable._execution_engine
    torch.autograd.Variable._execution_engine = types.SimpleNamespace(
        run_backward=Call(engine.run_backward, backward),
        queue_callback=engine.queue_callback,
        is_checkpoint_valid=engine.is_checkpoint_valid,
    )

    for name in WAITING:
        setattr(torch.Tensor, name, Call(getattr(torch.Tensor, name)))
    torch.Tensor.to, torch.Tensor.cuda = Call(torch.Tensor.to, to), Call(torch.Tensor.to, cuda)

    nothing = type(None)
    torch._C._cuda_synchronize = Call(nothing)
    torch._C._cuda_emptyCache = Call(
        nothing, lambda: Plan((), {}, waits=True, seconds_after_waiting=EMPTY_CACHE_SECONDS)
    )
    torch.cuda._exchange_device = torch.cuda._maybe_exchange_device = lambda _: -1
    torch.cuda.synchronize = with_globals(torch.cuda.synchronize, _lazy_init=nothing)
    torch.cuda.empty_cache = with_globals(torch.cuda.empty_cache, is_initialized=lambda: True)
