from gpuwhy.catalogue.patterns import Pattern
from gpuwhy.catalogue.row import Library, Row
from gpuwhy.model import caveats

LIBRARY = Library(
    "sklearn",
    (
        Row(
            "metric",
            call=r"sklearn/metrics/_(classification|ranking|regression).py:.*",
            pattern=Pattern.REPORTING,
            beats=("sklearn.transform",),
            link="https://scikit-learn.org/stable/modules/model_evaluation.html",
            fix=lambda job: (
                f"compute this metric on one batch in {job.rarer}; {caveats.FEWER_POINTS}. If every prediction must"
                " count, keep them for one call an epoch, or add up a confusion matrix with torch.bincount"
            ),
        ),
        Row(
            "transform",
            call=r"sklearn/(preprocessing|feature_extraction)/.*:transform",
            direct=True,
            link="https://scikit-learn.org/stable/modules/preprocessing.html",
            fix="each call checks its input at length: transform all the data once, before the loop, and index the"
            f" result; {caveats.RAM}",
        ),
    ),
)
