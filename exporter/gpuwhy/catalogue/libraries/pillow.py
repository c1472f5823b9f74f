from gpuwhy.catalogue.patterns import Pattern
from gpuwhy.catalogue.row import Library, Row
from gpuwhy.model import caveats

_DOCS = "https://pillow.readthedocs.io/en/stable/reference/"
LIBRARY = Library(
    "pillow",
    (
        Row(
            "decode",
            call=r"PIL/(ImageFile|\w+ImagePlugin).py:load",
            beats=("pillow.resample",),
            link=f"{_DOCS}Image.html#PIL.Image.Image.draft",
            fix="the time goes into decoding: shrink the images once, before training, to the size that the model"
            " uses, or keep them decoded if they fit in RAM; for large JPEGs, image.draft('RGB', size) after open()"
            f" decodes at a lower resolution; {caveats.SMALLER_IMAGES}",
        ),
        Row(
            "resample",
            call=r"PIL/Image.py:(resize|rotate|transform|filter)",
            link=f"{_DOCS}Image.html#PIL.Image.Image.resize",
            fix="the time grows with the image's size: shrink the images once, before training, and crop or shrink"
            f" before any other transform; {caveats.SMALLER_IMAGES}",
        ),
        Row(
            "encode",
            call=r"PIL/Image.py:save",
            pattern=Pattern.REPORTING,
            link="https://pillow.readthedocs.io/en/stable/handbook/image-file-formats.html#png",
            fix=lambda job: (
                f"save images {job.rarer} times less often if they only show progress; otherwise save them in a"
                " background thread, and PNGs with compress_level=1 and without optimize=True"
            ),
        ),
    ),
    packages=("PIL",),
)
