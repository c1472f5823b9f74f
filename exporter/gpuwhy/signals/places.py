"""Classifies Python stacks: where each stands in the job's own code, and what kind of thing happens there.

Calls into C leave no frame. So the kind comes from the library frames beneath the line, or else from the line's text.
"""

import re
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass
from enum import Enum, auto

from gpuwhy.model.pattern import Framework
from gpuwhy.model.phase import Phase
from gpuwhy.model.stacks import Burst, Frame


class PlaceKind(Enum):
    MODEL = auto()  # It runs the forward or backward pass, the optimizer or a collective, which keep the GPU busy.
    SYNC = auto()  # It waits for a result from the GPU.
    REPEATED_SYNC = auto()  # It waits for a result from the GPU, in a loop within the step.
    COPY = auto()
    GC = auto()
    EMPTY_CACHE = auto()
    COMPILE = auto()
    SAVE = auto()
    WRITE = auto()
    FILES = auto()  # It reads a file, or calls a library that may read or write one.
    NETWORK = auto()
    SLEEP = auto()
    LOCK = auto()  # It waits on a lock or a queue, as it does for the loader's workers.
    JOIN = auto()  # It waits for another thread to end, outside any loop.
    HOST = auto()  # It computes on the CPU, in a library or in a loop of the job's own within the step.
    CONDITION = auto()  # It tests a value in a loop within the step, which waits for the GPU if that is a tensor.
    TENSORS = auto()  # It runs tensor code, which may launch kernels, wait for them, or compute on the CPU.
    NUMERIC = auto()  # The line names a library for the CPU, which must wait for the GPU if it is given a tensor.
    TO_LIST = auto()  # It calls `tolist()`, which may fetch a tensor from the GPU or convert an array on the host.
    PLAIN = auto()  # The line has no library beneath it and no telling word in it.
    UNREAD = auto()  # Nothing beneath the line shows its kind, and its text could not be read.


FOR_THE_GPU = (PlaceKind.MODEL, PlaceKind.SYNC, PlaceKind.REPEATED_SYNC, PlaceKind.COPY)
WAITING = (PlaceKind.SLEEP, PlaceKind.LOCK, PlaceKind.NETWORK)
# Any of these may hide a wait for the GPU, as `if loss > limit:` and the call of a jitted function do.
UNCLEAR = (PlaceKind.PLAIN, PlaceKind.TENSORS, PlaceKind.TO_LIST, PlaceKind.UNREAD, PlaceKind.NUMERIC)


@dataclass(frozen=True)
class Place:
    frame: Frame | None
    """This is the innermost frame of the job's own code. A library's worker, or an installed server, may have none."""
    kind: PlaceKind
    call: Frame | None = None
    """This is the library function beneath that frame which says the most about what happens."""
    phase: Phase | None = None
    is_loading: bool = False
    """This is true inside PyTorch's DataLoader."""

    @property
    def is_collective(self) -> bool:
        """Returns whether the thread is inside PyTorch's model code, where it can block only for other ranks."""
        return self.kind is PlaceKind.MODEL


Loop = tuple[str, int]
"""This is a file, and the first line of a loop in it."""


def _patterns(**by_name: str) -> dict[PlaceKind, re.Pattern[str]]:
    return {PlaceKind[name]: re.compile(pattern) for name, pattern in by_name.items()}


# These patterns match `file:function` from its start. The first kind that matches any frame beneath the line wins.
_IN_A_LIBRARY = _patterns(
    COMPILE=r"torch/_dynamo/convert_frame|torch/_inductor/(compile_fx|codecache|async_compile)|triton/compiler/"
    r"|triton/runtime/autotuner.py:.*bench|jax/_src/(compiler|interpreters/mlir).py"
    r"|jax/_src/.*:(trace_to_jaxpr_dynamic|trace_to_jaxpr|_create_pjit_jaxpr|lower_sharding_computation)$",
    SAVE=r"torch/serialization.py:save|torch/distributed/checkpoint/|safetensors/.*:save|orbax/"
    r"|numpy/lib/_?npyio.*:_?save|joblib/numpy_pickle.py:dump"
    r"|flax/(serialization|training/checkpoints)|\w+/.*[:.](_?save_checkpoint|save_pretrained|save_model)$",
    GC=r".*:(garbage_collection_cuda|clear_device_cache|release_memory)$",
    EMPTY_CACHE=r"torch/(cuda|accelerator)/memory.py:empty_cache",
    JOIN=r"threading.py:(.*join|_shutdown)$",
    LOCK=r"torch/utils/data/dataloader.py:.*_get_data|multiprocessing/(queues|synchronize|pool).py:.*(get|wait|next|__)$"
    r"|(queue|concurrent/futures/_base).py|threading.py:.*(wait|acquire)",
    NETWORK=r"(socket|ssl|http/client|urllib/request).py|(urllib3|requests|httpx|botocore|grpc)/",
    COPY=r"\w+/.*[:.](_prepare_input|send_to_device|move_data_to_device|device_put)$",
    SYNC=r"torch/cuda/(__init__|streams).py:.*synchronize|torch/_tensor.py:.*__(format|repr|array)__"
    r"|jax/_src/(array.py:.*_value|api.py:(block_until_ready|device_get))$",
    FILES=r"torch/serialization.py|numpy/lib/_?(npyio|format)|(h5py|lmdb|zarr|pathlib)\b|(shutil|tarfile|zipfile)",
    MODEL=r"torch/(nn|autograd|optim|amp|distributed)/|torch/_tensor.py:.*backward",
)
# These patterns are searched in the text of a line that has no library frame beneath it. The first match wins.
_IN_THE_TEXT = _patterns(
    GC=r"\bgc\.collect\(|(?<![.\w])collect\(\)",
    SLEEP=r"\bsleep\(",
    LOCK=r"\.(acquire|wait)\(|^with [\w.]*(?i:lock)\b",
    NETWORK=r"\.(recv|recv_into|sendall|connect)\(",
    SYNC=r"\.(item|cpu|synchronize|block_until_ready)\(\)"
    r"|(?<![.\w])(float|int|bool|math\.\w+)\([^,]*(loss|grad|norm)",
    COPY=r"\.(to|cuda|copy_)\(",
    SAVE=r"\bpickle\.dump\(",
    WRITE=r"\.(write|flush)\(|\b(fsync|fdatasync|pwritev?|tofile)\(|\bopen\(.*, (mode=)?['\"][wax]"
    r"|\bos\.(replace|rename|remove|unlink)\(",
    FILES=r"\bopen\(|\.(read|readinto|readline)\(|\b(preadv?|fromfile)\(",
    NUMERIC=r"(?<![.\w])((np|numpy|cv2|pickle|hashlib|zlib|math|random|re)\.|(sorted|sum)\()",
    TO_LIST=r"\.tolist\(\)",
    TENSORS=r"(?<![.\w])(torch|F|jnp|jax|nn|lax)\.",
)
_LOADS = re.compile(r"torch/utils/data/")
_EVALUATES = re.compile(r"transformers/trainer.*[:.]evaluate$|\w*lightning/.*/evaluation_loop.py")
_TRAINS = re.compile(r"transformers/trainer.py:.*_inner_training_loop|\w*lightning/.*/training_epoch_loop.py")
_GOES_BACK = re.compile(r"torch/_tensor.py:.*backward")
_NAMES_AN_EVALUATION = re.compile(
    r"(?:run_|do_)?(?:eval|evaluate|evaluation|validate|validation)(?:_model|_epoch|_step)?"
)
_FRAMEWORKS = {
    Framework.SERVER: re.compile(r"(vllm|sglang|text_generation_server)/"),
    Framework.TRAINER: re.compile(r"transformers/trainer.py"),
    Framework.LIGHTNING: re.compile(r"(lightning/pytorch|pytorch_lightning)/"),
    Framework.JAX: re.compile(r"jax/"),
    Framework.PYTORCH: re.compile(r"torch/"),
}
# What happens in these libraries is the GPU's work, apart from their parts for data and logs.
_DRIVES_THE_GPU = re.compile(
    r"(?!torchvision/(transforms|io|datasets)/|torch/utils/(data|tensorboard)/"
    r"|transformers/(data/|.*(tokenization|processing|feature_extraction)_))"
    r"(torch\w*|transformers|\w*lightning\w*|accelerate|deepspeed|peft|timm|diffusers|einops|triton|flash_attn|xformers"
    r"|apex|megatron|transformer_engine|bitsandbytes|cupy|jax\w*|flax|optax|equinox|keras|tensorflow|vllm|sglang)[/_]"
    r"|<eval_with_key>"
)
_CALLS_A_MODULE = re.compile(r"torch/nn/modules/module.py:.*_call_impl")
_TAKES_A_STEP = re.compile(rf"{_CALLS_A_MODULE.pattern}|torch/optim/|torch/_tensor.py:.*backward")
# These kinds change if the line is in a loop within the step, and so runs many times in each step.
_IN_A_LOOP = {
    PlaceKind.SYNC: PlaceKind.REPEATED_SYNC,
    PlaceKind.NUMERIC: PlaceKind.HOST,
    PlaceKind.TO_LIST: PlaceKind.CONDITION,
}
_CONDITION = re.compile(r"(if|elif|while|assert)\b")
# These function names say nothing about a call, so another frame is named instead where there is one.
_WRAPPERS = ("wrapper", "inner", "decorate_context", "fetch")


def places_of(burst: Burst) -> list[list[Place]]:
    classifier, threads = _Classifier(_library_names(burst)), []
    for thread in burst.threads:
        stacks = [[burst.frames[index] for index in stack] for _, stack in thread.stacks]
        step_loops, training_loops = classifier.step_loops(stacks), classifier.training_loops(stacks)
        threads.append([classifier.place(stack, step_loops, training_loops) for stack in stacks])
    return threads


def framework_of(burst: Burst) -> Framework | None:
    names = _library_names(burst).values()
    seen = (framework for framework, pattern in _FRAMEWORKS.items() if any(map(pattern.match, names)))
    return next(seen, None) or next((Framework(name) for name in ("jax", "torch") if name in burst.frameworks), None)


def _library_names(burst: Burst) -> dict[Frame, str]:
    return {each: f"{each.file}:{each.function}" for each in burst.frames if each.library}


class _Classifier:
    """Classifies the stacks of one burst. It matches each frame against the patterns once, in however many stacks."""

    def __init__(self, names: dict[Frame, str]) -> None:
        patterns = [*_IN_A_LIBRARY.values(), _DRIVES_THE_GPU, _CALLS_A_MODULE, _TAKES_A_STEP]
        patterns += [_LOADS, _EVALUATES, _TRAINS, _GOES_BACK]
        self._matching = {
            pattern: {id(frame) for frame, name in names.items() if pattern.match(name)} for pattern in patterns
        }

    def step_loops(self, stacks: Sequence[Sequence[Frame]]) -> set[Loop]:
        """Returns the loops that go round once a step. Any other loop counts as one within a step.

        They are the loops around the model's work, or if no stack shows that, those of the outermost frame in a loop.
        """
        steps = ((stack, self._index(_TAKES_A_STEP, stack)) for stack in stacks)
        around = [
            stack[:index] for stack, index in steps if index is not None and self.place(stack).kind is PlaceKind.MODEL
        ]
        outermost = (next((each for each in stack if each.loops), None) for stack in stacks)
        return _loops(frame for stack in around for frame in stack) if around else _loops(filter(None, outermost))

    def training_loops(self, stacks: Sequence[Sequence[Frame]]) -> set[Loop]:
        """Returns the innermost loop around each backward pass."""
        going_back = (stack for stack in stacks if self._index(_GOES_BACK, stack) is not None)
        innermost = (next((each for each in reversed(stack) if each.loops), None) for stack in going_back)
        return {(frame.file, frame.loops[-1]) for frame in innermost if frame}

    def place(
        self, stack: Sequence[Frame], step_loops: set[Loop] | None = None, training: Set[Loop] = frozenset()
    ) -> Place:
        """Returns the place of a stack whose outermost frame comes first.

        Loops within the step are recognized only if `step_loops` is given.
        """
        # A compiler that traces the job's functions runs their lines, but its caller is the place to look at.
        above = stack[: self._index(_IN_A_LIBRARY[PlaceKind.COMPILE], stack)]
        depth = max((index + 1 for index, frame in enumerate(above) if not frame.library), default=0)
        frame, beneath = stack[depth - 1] if depth else None, [each for each in stack[depth:] if each.library]
        kind, call = self._kind_beneath(beneath) if beneath else (_kind_in_the_text(frame), None)
        phase, is_loading = self._phase(stack, kind, training), self._index(_LOADS, stack) is not None
        if kind is PlaceKind.JOIN and (_loops(above) or phase or is_loading):
            kind = PlaceKind.LOCK
        elif is_loading and kind in (PlaceKind.MODEL, PlaceKind.SYNC, PlaceKind.COPY, PlaceKind.TENSORS):
            kind = PlaceKind.HOST  # A loader's tensors are on the CPU.
        elif kind is PlaceKind.PLAIN and self._index(_CALLS_A_MODULE, above) is not None and not is_loading:
            kind = PlaceKind.TENSORS
        elif step_loops is not None and not _loops(above) <= step_loops:
            own = PlaceKind.CONDITION if frame and _CONDITION.match(frame.source or "") else PlaceKind.HOST
            kind = (_IN_A_LOOP | {PlaceKind.PLAIN: own}).get(kind, kind)
        return Place(frame, kind, call, phase, is_loading)

    def _phase(self, stack: Sequence[Frame], kind: PlaceKind, training_loops: Set[Loop]) -> Phase | None:
        if kind is PlaceKind.SAVE:
            return Phase.SAVING
        own = [each for each in stack if not each.library]
        if self._index(_EVALUATES, stack) is not None or any(_NAMES_AN_EVALUATION.fullmatch(it.name) for it in own):
            return Phase.EVALUATING
        return Phase.TRAINING if self._index(_TRAINS, stack) is not None or _loops(own) & training_loops else None

    def _kind_beneath(self, frames: list[Frame]) -> tuple[PlaceKind, Frame]:
        """Returns the kind that the library frames beneath a line show, and the frame to name as the call."""
        packages = [each for each in frames if each.library != "python"] or frames
        innermost = [each for each in packages if each.library == packages[-1].library]
        public = (each for each in innermost if not each.name.startswith(("_", "<")) and each.name not in _WRAPPERS)
        call = next(public, innermost[-1])
        for kind, pattern in _IN_A_LIBRARY.items():
            if (index := self._index(pattern, frames)) is not None:
                if kind is not PlaceKind.MODEL:
                    return kind, frames[index]
                if self._index(_DRIVES_THE_GPU, packages[-1:]) is not None:
                    return kind, call
        if frames[-1].file == "<string>":  # This is the code of `python -c`, whose text is not known.
            return PlaceKind.UNREAD, call
        drives_the_gpu = self._index(_DRIVES_THE_GPU, packages[-1:]) is not None and frames[0].file != "copy.py"
        return PlaceKind.MODEL if drives_the_gpu else PlaceKind.HOST, call

    def _index(self, pattern: re.Pattern[str], frames: Sequence[Frame]) -> int | None:
        matching = self._matching[pattern]
        return next((index for index, frame in enumerate(frames) if id(frame) in matching), None) if matching else None


def _kind_in_the_text(frame: Frame | None) -> PlaceKind:
    if not frame or frame.source is None:
        return PlaceKind.UNREAD
    code = frame.source.partition(" #")[0]
    return next((kind for kind, pattern in _IN_THE_TEXT.items() if pattern.search(code)), PlaceKind.PLAIN)


def _loops(frames: Iterable[Frame]) -> set[Loop]:
    return {(frame.file, line) for frame in frames for line in frame.loops}
