from gpuwhy.catalogue.patterns import Pattern
from gpuwhy.catalogue.row import Library, PlaceKind, Row
from gpuwhy.model import caveats

_DOCS = "https://numpy.org/doc/stable/reference/"
_DO_NOT_GROW = (
    "this copies the whole array each time: append to a list and concatenate once, or fill an array that is made"
    " beforehand"
)
LIBRARY = Library(
    "numpy",
    (
        Row("any", PlaceKind.NUMERIC, line=r"(?<![.\w])(np|numpy)\."),
        Row("to_list", PlaceKind.TO_LIST, line=r"\.tolist\(\)"),
        Row("files", PlaceKind.FILES, call=r"numpy/lib/_?(npyio|format).*"),
        Row("save", PlaceKind.SAVE, call=r"numpy/lib/_?npyio.*:_?save.*|joblib/numpy_pickle.py:dump"),
        Row(
            "save_compressed",
            PlaceKind.SAVE,
            call=r"numpy/lib/_?npyio.*:savez_compressed",
            link=f"{_DOCS}generated/numpy.savez.html",
            fix=f"np.savez_compressed -> np.savez, which np.load reads too; {caveats.DISK}",
        ),
        Row(
            "npz",
            PlaceKind.FILES,
            call=r"numpy/lib/_?npyio.*:__getitem__",
            beats=("python.zip_read", "numpy.whole_file"),
            link=f"{_DOCS}generated/numpy.load.html",
            fix="each archive[name] unpacks that whole array again: fetch it once and keep it, or convert it to a"
            " .npy file and open that with mmap_mode='r'; that takes RAM or disk space",
        ),
        Row(
            "whole_file",
            PlaceKind.FILES,
            call=r"numpy/lib/_?format.*:read_array",
            unless="mmap_mode",
            link=f"{_DOCS}generated/numpy.load.html",
            fix="np.load reads the whole file: if only a part is used, pass mmap_mode='r' and copy that part;"
            " otherwise load it once and keep it, which takes RAM",
        ),
        Row(
            "text",
            PlaceKind.FILES,
            call=r"numpy/lib/_?npyio.*:(loadtxt|genfromtxt)",
            link=f"{_DOCS}generated/numpy.save.html",
            fix="convert the text files once with np.save, and read those with np.load",
        ),
        Row(
            "grow",
            PlaceKind.NUMERIC,
            line=r"^([\w.]{1,40}) = .{0,80}\b(np|numpy)\.(concatenate|append|[vh]stack)\([(\[]*\1 *,",
            link=f"{_DOCS}generated/numpy.concatenate.html",
            fix=_DO_NOT_GROW,
        ),
        Row(
            "append",
            call=r"numpy/(lib/_?function_base.*:append|_?core/shape_base.py:[vh]stack)",
            line=r"^([\w.]{1,40}) = (np|numpy)\.\w+\([(\[]*\1 *,",
            direct=True,
            link=f"{_DOCS}generated/numpy.append.html",
            fix=_DO_NOT_GROW,
        ),
        Row(
            "from_lists",
            PlaceKind.NUMERIC,
            line=r"(?<![.\w])(np|numpy)\.array\(",
            unless=r"\.(cpu|item|numpy)\(",
            link=f"{_DOCS}generated/numpy.asarray.html",
            fix="np.array() copies its argument, and a list element by element: keep the data in one array that is"
            " made beforehand, as a ring if it changes, and index that",
        ),
        Row(
            "choice",
            PlaceKind.NUMERIC,
            line=r"(np|numpy)\.random\.(choice|permutation)\(",
            link=f"{_DOCS}random/generated/numpy.random.Generator.choice.html",
            fix="this call goes through the whole population: draw a batch at once from one"
            " np.random.default_rng(seed), whose choice() does not; if the weights never change and repeats are"
            f" allowed, use np.searchsorted in their cumulative sum; {caveats.RANDOM}",
        ),
        Row(
            "print",
            call=r"numpy/_?core/arrayprint.py:array2string",
            pattern=Pattern.REPORTING,
            beats=("python.logging",),
            link=f"{_DOCS}generated/numpy.array2string.html",
            fix="an array is turned into text: remove that, or give it to the logger as an argument ('%s', array), so"
            " that it is formatted only if it is shown",
        ),
        Row(
            "python_loop",
            call=r"numpy/lib/.*:(apply_along_axis|_vectorize_call)",
            direct=True,
            link="https://numpy.org/doc/stable/user/basics.broadcasting.html",
            fix="this is a Python loop over the elements: write it with operations on whole arrays, or index a lookup"
            " table",
        ),
    ),
)
