"""TensorFlow, with Keras."""

from gpuwhy.catalogue.patterns import Pattern
from gpuwhy.catalogue.row import Library, PlaceKind, Row, Scope
from gpuwhy.model import caveats

_DOCS = "https://www.tensorflow.org/guide/"
_PARALLEL = "give map() num_parallel_calls=tf.data.AUTOTUNE, and end the pipeline with prefetch(tf.data.AUTOTUNE)"
LIBRARY = Library(
    "tensorflow",
    (
        Row("fetch", PlaceKind.SYNC, call=r"tensorflow/python/framework/ops.py:_?numpy"),
        Row(
            "trace",
            PlaceKind.COMPILE,
            call=r"tensorflow/python/(framework/func_graph.py:func_graph_from_py_func"
            r"|eager/.*:_create_concrete_function)",
            link=f"{_DOCS}function#controlling_retracing",
            fix="tf.function traces again for each new shape or Python value: define it once, outside the loop, pass"
            " tensors, and give it reduce_retracing=True or an input_signature",
        ),
        Row(
            "input",
            call=r"tensorflow/python/data/ops/iterator_ops.py:__next__",
            beats=("tensorflow.predict",),
            link=f"{_DOCS}data_performance",
            fix=f"the loop waits for tf.data: {_PARALLEL}; Python code in from_generator or py_function still runs on"
            " one core",
        ),
        Row(
            "predict",
            call=r"(tf_)?keras/.*:predict",
            beats=("tensorflow.trace", "tensorflow.fetch"),
            link="https://keras.io/getting_started/faq/",
            fix="if the loop calls predict() again and again, each call sets up a new pipeline: give it all the inputs"
            " at once, or for one small batch use predict_on_batch()",
        ),
    ),
    packages=("tensorflow", "keras", "tf_keras"),
    does=PlaceKind.MODEL,
    scopes={Scope.LOADING: r"tensorflow/python/data/.*"},
    shown_by=r"tensorflow/python/eager/(backprop|polymorphic_function/\w+).py:.*|(tf_)?keras/.*(tensorflow|engine)/.*",
    link=f"{_DOCS}function",
    fixes={
        Pattern.LAUNCH_OVERHEAD: "put the whole step under one tf.function, or compile the model without run_eagerly"
        f" and with steps_per_execution; {caveats.TRY_FIRST}",
        Pattern.HOST_SYNC: "keep values that are only logged in tf.keras metrics, and call .numpy() only every few"
        " steps",
        Pattern.COMPILING: "define each tf.function once, and give it reduce_retracing=True or an input_signature",
        Pattern.ALLOCATOR_CHURN: "take clear_session() out of the loop, and build the model only once",
        Pattern.LOADING_IN_MAIN: _PARALLEL,
        Pattern.PAGEABLE_COPIES: "end the pipeline with prefetch(tf.data.AUTOTUNE), so that a copy overlaps the step",
    },
)
