"""PyTorch, without its data loader."""

from gpuwhy.catalogue.patterns import Pattern
from gpuwhy.catalogue.row import Library, PlaceKind, Row, Scope
from gpuwhy.catalogue.setup import Setup
from gpuwhy.model import caveats

_DOCS = "https://docs.pytorch.org/docs/stable/"
_MODULE = r"torch/nn/modules/module.py:\w*_call_impl"
_BACKWARD = r"torch/_tensor.py:backward"


def _launch_blocking(job: Setup) -> str:
    return (
        "unset CUDA_LAUNCH_BLOCKING, which makes every kernel launch wait" if job.number("CUDA_LAUNCH_BLOCKING") else ""
    )


LIBRARY = Library(
    "torch",
    (
        Row("tensors", PlaceKind.TENSORS, line=r"(?<![.\w])(torch|F|nn)\."),
        Row(
            "fetch",
            PlaceKind.SYNC,
            line=r"\.(item|cpu|synchronize)\(\)|(?<![.\w])(float|int|bool|math\.\w+)\([^,]*(loss|grad|norm)",
        ),
        Row(
            "synchronize",
            PlaceKind.SYNC,
            call=r"torch/cuda/(__init__|streams).py:\w*synchronize|torch/_tensor.py:__(format|repr|array)__",
        ),
        Row("copy", PlaceKind.COPY, line=r"\.(to|cuda|copy_)\(|\btorch\.(as_)?tensor\(.*\bdevice="),
        Row(
            "empty_cache",
            PlaceKind.EMPTY_CACHE,
            call=r"torch/(cuda|accelerator)/memory.py:empty_cache",
            from_source=True,
        ),
        Row(
            "save",
            PlaceKind.SAVE,
            call=r"torch/serialization.py:save|torch/distributed/checkpoint/state_dict_saver.py:.*"
            r"|safetensors/.*:save.*",
        ),
        # Compiled code also runs beneath Inductor's frames, as a CUDA graph does beneath `compile_fx.py:run`.
        Row(
            "compile",
            PlaceKind.COMPILE,
            call=r"torch/_dynamo/convert_frame.*|torch/_inductor/(compile_fx.py:\w*(compile_fx|codegen_and_compile)\w*"
            r"|async_compile.*)|triton/(compiler/.*|runtime/autotuner.py:.*bench.*)",
        ),
        Row(
            "record_graph",
            PlaceKind.COMPILE,
            call=r"torch/_inductor/cudagraph_trees.py:record_function",
            from_source=True,
            link=f"{_DOCS}user_guide/torch_compiler/torch.compiler_cudagraph_trees.html",
            fix="each new shape records a new CUDA graph: pad the inputs to a few fixed shapes and mask the padding,"
            " or use torch.compile's default mode, which can change the results slightly",
        ),
        Row(
            "load",
            PlaceKind.FILES,
            call=r"torch/serialization.py:load",
            unless="mmap=True",
            link=f"{_DOCS}generated/torch.load.html",
            fix="torch.load reads the whole file: load it once, before the loop, and keep it, which takes RAM; if"
            " only a part is used, pass mmap=True",
        ),
        Row(
            "load_checkpoint",
            PlaceKind.FILES,
            call=r"torch/distributed/checkpoint/state_dict_loader.py:.*",
            beats=("torch.load",),
        ),
        Row(
            "from_lists",
            PlaceKind.TENSORS,
            line=r"\btorch\.(tensor|as_tensor|(Float|Long)?Tensor)\(",
            unless=r"np\.(stack|asarray|array)\(|\.(tensor|Tensor)\(-?[\d.]+[,)]",
            link=f"{_DOCS}generated/torch.from_numpy.html",
            fix="if its argument is a list, torch.tensor() converts it element by element: stack arrays first, with"
            " torch.from_numpy(np.stack(...)), and keep numbers in arrays instead of lists; check that the data type"
            " stays the same",
        ),
        Row(
            "grow",
            PlaceKind.TENSORS,
            line=r"^([\w.]{1,40}) = .{0,80}\btorch\.(cat|concat|[vh]stack)\([(\[]*\1 *,",
            unless=r"dim=-?[1-9]|[)\]], *-?[1-9]\)",
            link=f"{_DOCS}generated/torch.cat.html",
            fix="this copies the whole tensor each time: append to a list and concatenate once, or fill a tensor that"
            " is made beforehand",
        ),
        Row(
            "print",
            call=r"torch/_tensor_str.py:_str",
            pattern=Pattern.REPORTING,
            beats=("python.logging", "torch.synchronize"),
            link=f"{_DOCS}generated/torch.set_printoptions.html",
            fix="a tensor is turned into text, which waits for the GPU: remove that, or give it to the logger as an"
            " argument ('%s', tensor), so that it is formatted only if it is shown",
        ),
        Row(
            "anomaly",
            call=r"torch/fx/traceback.py:format_stack",
            pattern=Pattern.DEBUGGING,
            link=f"{_DOCS}autograd.html#debugging-and-anomaly-detection",
            fix="turn anomaly detection off: remove torch.autograd.set_detect_anomaly(True), detect_anomaly() or"
            " Lightning's detect_anomaly=True; a NaN then no longer stops the job",
        ),
        Row(
            "profiler",
            call=r"torch/(profiler/profiler.py:(step|stop|start|key_averages|export_\w+)"
            r"|autograd/profiler.py:(_parse_kineto_results|_ensure_function_events|key_averages))",
            pattern=Pattern.DEBUGGING,
            link=f"{_DOCS}profiler.html",
            fix="take the profiler out of the loop, or give it schedule=torch.profiler.schedule(wait=1, warmup=1,"
            " active=3, repeat=1)",
        ),
        Row(
            "state_dict",
            PlaceKind.TENSORS,
            call=r"torch/nn/modules/module.py:(load_)?state_dict",
            direct=True,
            link=f"{_DOCS}generated/torch.optim.swa_utils.AveragedModel.html",
            fix="state_dict() walks every module: fetch the lists of tensors once, before the loop, and update them in"
            " place under torch.no_grad(), with torch._foreach_copy_, or for an average of those with floats"
            " torch._foreach_lerp_",
        ),
        Row(
            "move_module",
            PlaceKind.TENSORS,
            call=r"torch/nn/modules/module.py:_apply",
            direct=True,
            link=f"{_DOCS}generated/torch.nn.Module.html#torch.nn.Module.to",
            fix=f"this moves or converts every weight: {caveats.IF_VRAM_ALLOWS}, do it once, before the loop",
        ),
        Row(
            "new_module",
            PlaceKind.TENSORS,
            call=r"torch/nn/modules/\w+.py:reset_parameters",
            direct=True,
            link=f"{_DOCS}generated/torch.nn.Module.html",
            fix="a module is built in the loop: build it once, beforehand; it then keeps its weights",
        ),
        Row(
            "data_parallel",
            PlaceKind.TENSORS,
            call=r"torch/nn/parallel/(replicate.py:replicate|scatter_gather.py:scatter)",
            from_source=True,
            link=f"{_DOCS}notes/cuda.html#cuda-nn-ddp-instead",
            fix="DataParallel copies the model in each step: use DistributedDataParallel under torchrun, with a"
            " DistributedSampler; batch_size then counts for each GPU",
        ),
    ),
    does=PlaceKind.MODEL,
    scopes={Scope.MODULE: _MODULE, Scope.BACKWARD: _BACKWARD, Scope.STEP: f"{_MODULE}|{_BACKWARD}|torch/optim/.*"},
    shown_by=r"torch/.*",
    link=f"{_DOCS}cuda_environment_variables.html",
    fixes={Pattern.LAUNCH_OVERHEAD: _launch_blocking, Pattern.HOST_SYNC: _launch_blocking},
)
