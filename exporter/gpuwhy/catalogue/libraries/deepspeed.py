from gpuwhy.catalogue.patterns import Pattern
from gpuwhy.catalogue.row import Library, PlaceKind, Row
from gpuwhy.model import caveats

LIBRARY = Library(
    "deepspeed",
    (
        Row("save", PlaceKind.SAVE, call=r"deepspeed/runtime/engine.py:_?save_checkpoint", from_source=True),
        Row(
            "cpu_adam",
            call=r"deepspeed/ops/(adam|adagrad|lion)/cpu_\w+.py:step",
            pattern=Pattern.OFFLOADING,
            from_source=True,
            link="https://www.deepspeed.ai/docs/config-json/#optimizer-offloading",
            fix=f"the optimizer runs on the CPU: {caveats.IF_VRAM_ALLOWS}, take offload_optimizer out of the config,"
            " and replace a DeepSpeedCPUAdam in the code by FusedAdam; otherwise give each rank more cores, and launch"
            " with --bind_cores_to_rank",
        ),
    ),
    does=PlaceKind.MODEL,
)
