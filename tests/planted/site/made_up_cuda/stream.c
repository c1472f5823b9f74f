/* The queue of a made-up GPU. It is in C so that a wait leaves no Python frame, as with real CUDA. */
#define Py_LIMITED_API 0x030A0000
#include <Python.h>
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define RING_SIZE 512
#define SECTIONS 8
#define SYNC_SECONDS 30e-6

/* The NVML stand-in reads the ring, and `Ledger` in trial.py reads what follows it. */
static volatile struct {
    double ring[RING_SIZE][2], total, first_launch, empty_at, idle_charged, idle[SECTIONS];
    int section, pid;
} *busy;
/* A rank has a second ring, for its collectives. The lab sets `slowdown` to make its kernels take longer. */
static volatile struct { double ring[RING_SIZE][2], slowdown, work; } *waits;
static double empty_at, depth;
static unsigned slot, wait_slot;
static int sleeps, section;
static sem_t never_posted;
static pthread_t main_thread;
static PyObject *method_type;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

/* Blocking sync waits for an event and not on a timer, so the sleeping wait is on a futex. */
static void wait_until(double deadline) {
    if (now() >= deadline) return;
    struct timespec until = {deadline, (deadline - (time_t)deadline) * 1e9};
    Py_BEGIN_ALLOW_THREADS
    while (now() < deadline)
        if (sleeps) sem_clockwait(&never_posted, CLOCK_MONOTONIC, &until);
    Py_END_ALLOW_THREADS
}

/* A launch blocks while the queue is full. Kernels that follow each other without a gap share a slot. */
static void launch(double seconds) {
    wait_until(empty_at - depth);
    if (waits) waits->work += seconds, seconds *= 1 + waits->slowdown;
    double start = now();
    if (!empty_at) {
        busy->first_launch = start;
        busy->section = section;
        busy->pid = getpid();
    }
    if (start > empty_at) busy->ring[++slot % RING_SIZE][0] = empty_at = start;
    busy->ring[slot % RING_SIZE][1] = busy->empty_at = empty_at += seconds;
    busy->total += seconds;
}

/* Charges the GPU's idle time since the last switch to the section that the main thread leaves, and returns that one. */
static int switch_to(int next) {
    int left = section;
    if (!pthread_equal(pthread_self(), main_thread)) return left;
    section = next;
    if (!empty_at) return left;
    double time = now(), idle = (time > empty_at ? time : empty_at) - busy->first_launch - busy->total;
    busy->idle[left] += idle - busy->idle_charged;
    busy->idle_charged = idle;
    busy->section = next;
    return left;
}

/* An optimizer keeps its step counts on the host, so it does not wait when it reads them. */
static int called_by_optimizer(void) {
    PyFrameObject *frame = PyEval_GetFrame();
    if (!frame) return 0;
    PyObject *code = (PyObject *)PyFrame_GetCode(frame), *file = PyObject_GetAttrString(code, "co_filename");
    const char *path = PyUnicode_AsUTF8AndSize(file, NULL);
    int found = path && strstr(path, "/torch/optim/");
    Py_DecRef(file);
    Py_DecRef(code);
    return found;
}

/* A process that has launched nothing, such as a loader's worker, has only tensors on the host. */
static void drain(double extra) {
    if (!empty_at || called_by_optimizer()) return;
    double start = now();
    wait_until((start > empty_at ? start : empty_at) + SYNC_SECONDS + extra);
}

static void forget(void) { empty_at = 0; }

typedef struct { PyObject_HEAD PyObject *function, *plan; } Call;

static int call_init(Call *self, PyObject *arguments, PyObject *keywords) {
    if (!PyArg_ParseTuple(arguments, "O|O", &self->function, &self->plan)) return -1;
    Py_IncRef(self->function);
    Py_IncRef(self->plan);
    return 0;
}

/* A collective starts when the queue is empty, and its kernel runs until all ranks have come. */
static PyObject *collective(Call *self, PyObject *arguments, PyObject *keywords) {
    drain(0);
    volatile double *wait = waits->ring[++wait_slot % RING_SIZE];
    wait[0] = wait[1] = now();
    wait[1] = 1e18;
    PyObject *work = PyObject_Call(self->function, arguments, keywords);
    PyObject *done = work && work != Py_None ? PyObject_CallMethod(work, "wait", NULL) : Py_NewRef(Py_None);
    wait[1] = now();
    Py_DecRef(done ? done : work);
    return done ? work : NULL;
}

/* With the plan `True`, a call is a collective. Without a plan, it waits for the GPU.
 * Otherwise the plan gives the fields of `Plan` for these arguments. */
static PyObject *call_call(Call *self, PyObject *arguments, PyObject *keywords) {
    if (self->plan == Py_True) return collective(self, arguments, keywords);
    if (!self->plan) {
        drain(0);
        return PyObject_Call(self->function, arguments, keywords);
    }
    int kernels, drains;
    double seconds, extra;
    PyObject *result = NULL, *plan = PyObject_Call(self->plan, arguments, keywords);
    if (plan && PyArg_ParseTuple(plan, "O!O!idpd", &PyTuple_Type, &arguments, &PyDict_Type, &keywords, &kernels,
                                 &seconds, &drains, &extra)) {
        if (drains) drain(extra);
        while (kernels--) launch(seconds);
        result = PyObject_Call(self->function, arguments, keywords);
    }
    Py_DecRef(plan);
    return result;
}

static PyObject *call_bind(PyObject *self, PyObject *instance, PyObject *type) {
    if (!instance || instance == Py_None) return Py_NewRef(self);
    return PyObject_CallFunctionObjArgs(method_type, self, instance, NULL);
}

static PyObject *call_attribute(Call *self, PyObject *name) {
    PyObject *found = PyObject_GenericGetAttr((PyObject *)self, name);
    if (found || !self->function) return found;
    PyErr_Clear();
    return PyObject_GetAttr(self->function, name);
}

/* `with Section(number):` times a block, and `Section(number, function)` is a method that times its calls. */
typedef struct { PyObject_HEAD PyObject *function; int number, outer; } Section;

static int section_init(Section *self, PyObject *arguments, PyObject *keywords) {
    PyObject *function = NULL;
    if (!PyArg_ParseTuple(arguments, "i|O", &self->number, &function)) return -1;
    Py_IncRef(self->function = function);
    if (self->number > 0 && self->number < SECTIONS) return 0;
    PyErr_SetString(PyExc_ValueError, "no such section");
    return -1;
}

static PyObject *section_enter(PyObject *self, PyObject *nothing) {
    ((Section *)self)->outer = switch_to(((Section *)self)->number);
    Py_RETURN_NONE;
}

static PyObject *section_exit(PyObject *self, PyObject *error) {
    switch_to(((Section *)self)->outer);
    Py_RETURN_NONE;
}

static PyObject *section_call(Section *self, PyObject *arguments, PyObject *keywords) {
    if (!self->function) return PyErr_Format(PyExc_TypeError, "this section has no function");
    int outer = switch_to(self->number);
    PyObject *result = PyObject_Call(self->function, arguments, keywords);
    switch_to(outer);
    return result;
}

static PyObject *attach(PyObject *module, PyObject *arguments) {
    const char *path;
    if (!PyArg_ParseTuple(arguments, "sdp", &path, &depth, &sleeps)) return NULL;
    int file = open(path, O_RDWR);
    void *mapped = mmap(NULL, sizeof *busy, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (mapped == MAP_FAILED) return PyErr_SetFromErrnoWithFilename(PyExc_OSError, path);
    close(file);
    busy = mapped;
    main_thread = pthread_self();
    sem_init(&never_posted, 0, 0);
    Py_RETURN_NONE;
}

static PyObject *attach_waits(PyObject *module, PyObject *arguments) {
    const char *path;
    if (!PyArg_ParseTuple(arguments, "s", &path)) return NULL;
    int file = open(path, O_RDWR);
    void *mapped = mmap(NULL, sizeof *waits, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (mapped == MAP_FAILED) return PyErr_SetFromErrnoWithFilename(PyExc_OSError, path);
    close(file);
    waits = mapped;
    Py_RETURN_NONE;
}

static PyType_Slot slots[] = {
    {Py_tp_new, PyType_GenericNew}, {Py_tp_init, call_init},          {Py_tp_call, call_call},
    {Py_tp_descr_get, call_bind},   {Py_tp_getattro, call_attribute}, {0},
};
static PyType_Spec spec = {"made_up_cuda.stream.Call", sizeof(Call), 0, Py_TPFLAGS_DEFAULT, slots};
static PyMethodDef section_methods[] = {
    {"__enter__", section_enter, METH_NOARGS}, {"__exit__", section_exit, METH_VARARGS}, {0},
};
static PyType_Slot section_slots[] = {
    {Py_tp_new, PyType_GenericNew}, {Py_tp_init, section_init},       {Py_tp_call, section_call},
    {Py_tp_descr_get, call_bind},   {Py_tp_methods, section_methods}, {0},
};
static PyType_Spec section_spec = {"made_up_cuda.stream.Section", sizeof(Section), 0, Py_TPFLAGS_DEFAULT, section_slots};
static PyMethodDef functions[] = {{"attach", attach, METH_VARARGS}, {"attach_waits", attach_waits, METH_VARARGS}, {0}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "stream", NULL, -1, functions};

PyMODINIT_FUNC PyInit_stream(void) {
    PyObject *types = PyImport_ImportModule("types");
    if (!types || !(method_type = PyObject_GetAttrString(types, "MethodType"))) return NULL;
    PyObject *module = PyModule_Create(&definition);
    if (!module || PyModule_AddObjectRef(module, "Call", PyType_FromSpec(&spec))) return NULL;
    if (PyModule_AddObjectRef(module, "Section", PyType_FromSpec(&section_spec))) return NULL;
    pthread_atfork(NULL, NULL, forget);
    return module;
}
