from gpuwhy.catalogue.patterns import Pattern
from gpuwhy.catalogue.row import Library, Row

LIBRARY = Library(
    "pycocotools",
    (
        Row(
            "score",
            call=r"pycocotools/cocoeval.py:(evaluate|accumulate)",
            pattern=Pattern.REPORTING,
            beats=("torchmetrics.compute",),
            link="https://github.com/MiXaiLL76/faster_coco_eval",
            fix=lambda job: (
                f"score {job.rarer} times less often, or with the package faster-coco-eval (in torchmetrics,"
                " backend='faster_coco_eval')"
            ),
        ),
        Row(
            "index",
            call=r"pycocotools/coco.py:__init__",
            link="https://github.com/cocodataset/cocoapi",
            fix="COCO() reads and indexes all the annotations: make it once, before the loop",
        ),
    ),
)
