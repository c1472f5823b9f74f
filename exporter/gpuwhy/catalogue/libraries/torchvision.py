from gpuwhy.catalogue.patterns import Pattern
from gpuwhy.catalogue.row import Library, Row
from gpuwhy.model import caveats

_DOCS = "https://docs.pytorch.org/vision/stable/"
LIBRARY = Library(
    "torchvision",
    (
        Row("data", call=r"torchvision/(transforms|io|datasets)/.*"),
        Row(
            "colour",
            call=r"torchvision/transforms/.*:adjust_(hue|saturation|contrast|brightness)\w*",
            link=f"{_DOCS}transforms.html#performance-considerations",
            fix="put ColorJitter after the crop and the resize, if it is not there, and leave out hue, which costs"
            " the most; or apply it to whole batches on the GPU with transforms.v2; that changes the augmentation",
        ),
        Row(
            "blur",
            call=r"torchvision/transforms/.*:(gaussian_blur|elastic)\w*",
            beats=("pillow.resample",),
            link=f"{_DOCS}transforms.html#performance-considerations",
            fix="blur after the crop and the resize, with a smaller kernel_size, or apply it to whole batches on the"
            " GPU with transforms.v2; that changes the augmentation",
        ),
        Row(
            "resize",
            call=r"torchvision/transforms/(_functional_tensor.py:(resize|rotate|affine)"
            r"|v2/functional/_geometry.py:(resize|rotate|affine)_image)",
            link=f"{_DOCS}transforms.html#performance-considerations",
            fix="shrink the images once, before training; or use transforms.v2, and crop and resize while they are"
            f" still uint8, before the conversion to float; {caveats.SMALLER_IMAGES}",
        ),
        Row(
            "decode",
            call=r"torchvision/io/image.py:(read|decode)_\w+",
            link=f"{_DOCS}io.html",
            fix="shrink the images once, before training, or keep them decoded if they fit in RAM;"
            f" {caveats.SMALLER_IMAGES}",
        ),
        Row(
            "save_image",
            call=r"torchvision/utils.py:save_image",
            pattern=Pattern.REPORTING,
            beats=("pillow.encode",),
            link=f"{_DOCS}generated/torchvision.utils.save_image.html",
            fix=lambda job: f"save sample images {job.rarer} times less often",
        ),
    ),
    does=None,
)
