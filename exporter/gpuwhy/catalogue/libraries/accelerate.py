from gpuwhy.catalogue.patterns import Pattern
from gpuwhy.catalogue.row import Library, PlaceKind, Row
from gpuwhy.model import caveats

LIBRARY = Library(
    "accelerate",
    (
        Row("to_the_gpu", PlaceKind.COPY, call=r"accelerate/utils/operations.py:send_to_device"),
        Row("save", PlaceKind.SAVE, call=r"accelerate/accelerator.py:save_(state|model)"),
        Row(
            "clear_cache", PlaceKind.EMPTY_CACHE, call=r"accelerate/utils/memory.py:(clear_device_cache|release_memory)"
        ),
        Row(
            "offload",
            call=r"accelerate/(hooks.py:_o(n|ff)load_weights|utils/(offload.py:__getitem__"
            r"|modeling.py:set_module_tensor_to_device))",
            pattern=Pattern.OFFLOADING,
            beats=("accelerate.clear_cache", "torch.empty_cache", "numpy.files"),
            link="https://huggingface.co/docs/accelerate/concept_guides/big_model_inference",
            fix=f"weights are brought to the GPU for each layer: {caveats.IF_VRAM_ALLOWS}, load the whole model there,"
            " without device_map='auto' or enable_sequential_cpu_offload(); otherwise use larger batches, or"
            f" quantized weights, {caveats.OTHER_ANSWERS}",
        ),
    ),
    does=PlaceKind.MODEL,
)
