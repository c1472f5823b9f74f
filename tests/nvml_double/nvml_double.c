/* A stand-in for libnvidia-ml.so.1. Every value that it gives is made up or played back.
 *
 * Its values come from the file named by NVML_DOUBLE_STATE, so a test can steer it while it runs. Lines are
 * "key value"; a GPU's keys start with its index, as in "0.power 350000". A missing key is NOT_SUPPORTED,
 * and the value "!N" is NVML's error N. The MIG device in slot S of GPU G has the index 100 * (G + 1) + S.
 * While the file named by "KEY_timeline" lasts, it gives KEY's value.
 * -DOLD_DRIVER leaves out the symbols that old drivers lack. */
#define _GNU_SOURCE
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <fcntl.h>
#include <libgen.h>
#include <math.h>
#include <nvml.h>
#include <poll.h>
#include <pthread.h>
#include <search.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define DRIVER -1
#define SAMPLE_PERIOD 0.2
#define RING_SIZE 71
#define MAX_GPUS 100
/* These are an H200's: its draw without work, its clock's step, and a copy's MiB/s on 16 lanes of PCIe 5. */
#define IDLE_MILLIWATTS 120000
#define CLOCK_STEP 15
#define COPY_RATE 52100
/* A copy causes this share of its traffic in the other direction. */
#define COPY_BACKFLOW 0.06
#define TRY(call) do { nvmlReturn_t status = (call); if (status != NVML_SUCCESS) return status; } while (0)

typedef char Value[512];
struct nvmlGpmSample_st { int gpu; double at; };
struct nvmlEventSet_st { int gpu, delivered, changes; };

static int index_of(nvmlDevice_t device) { return (int)(intptr_t)device - 1; }

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

/* The file is looked at once a millisecond and parsed when it has changed, so that benchmarks measure the caller. */
static struct hsearch_data table;
static _Atomic int has_timelines;
static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;

static int refresh_table(void) {
    static char content[1 << 17];
    static struct stat seen;
    static double looked_at;
    struct stat status;
    if (seen.st_ino && now() - looked_at < 0.001) return 1;
    looked_at = now();
    if (stat(getenv("NVML_DOUBLE_STATE"), &status)) return 0;
    if (status.st_ino == seen.st_ino && !memcmp(&status.st_ctim, &seen.st_ctim, sizeof seen.st_ctim)) return 1;
    FILE *file = fopen(getenv("NVML_DOUBLE_STATE"), "r");
    if (!file) return 0;
    content[fread(content, 1, sizeof content - 1, file)] = 0;
    fclose(file);
    seen = status;
    has_timelines = strstr(content, "_timeline ") != NULL;
    hdestroy_r(&table);
    hcreate_r(8192, &table);
    ENTRY *added;
    for (char *rest = content, *line; (line = strsep(&rest, "\n"));) {
        char *key = strsep(&line, " ");
        if (line) hsearch_r((ENTRY){key, line}, ENTER, &added, &table);
    }
    return 1;
}

static nvmlReturn_t steady(int gpu, const char *name, Value value) {
    char key[96];
    ENTRY *found;
    nvmlReturn_t result = NVML_ERROR_NOT_SUPPORTED;
    gpu == DRIVER ? sprintf(key, "%s", name) : sprintf(key, "%d.%s", gpu, name);
    pthread_mutex_lock(&table_lock);
    if (!refresh_table()) {
        result = NVML_ERROR_DRIVER_NOT_LOADED;
    } else if (hsearch_r((ENTRY){key}, FIND, &found, &table)) {
        snprintf(value, sizeof(Value), "%s", (char *)found->data);
        result = value[0] == '!' ? (nvmlReturn_t)atoi(value + 1) : NVML_SUCCESS;
    }
    pthread_mutex_unlock(&table_lock);
    return result;
}

/* With the key "real_times", a call takes as long as it did on an H200. It is not known how much of that is CPU time, so all is. */
static void take(double milliseconds) {
    Value value;
    struct timespec time;
    if (steady(DRIVER, "real_times", value)) return;
    for (double until = 0, at = 0; at <= until;) {
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
        at = time.tv_sec * 1e3 + time.tv_nsec / 1e6;
        if (!until) until = at + milliseconds;
    }
}

/* A value holds from its time to the next entry's. The first also holds before its time, and the last only marks the end. */
typedef struct { double at; char value[56]; } Entry;
typedef struct { Entry *entries; size_t count; } Timeline;

static Timeline open_timeline(int gpu, const char *name) {
    char key[64];
    Value path;
    struct stat status;
    if (!has_timelines) return (Timeline){0};
    snprintf(key, sizeof key, "%s_timeline", name);
    int file = steady(gpu, key, path) ? -1 : open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) return (Timeline){0};
    void *entries = fstat(file, &status) ? MAP_FAILED : mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, file, 0);
    close(file);
    return entries == MAP_FAILED ? (Timeline){0} : (Timeline){entries, status.st_size / sizeof(Entry)};
}

static void close_timeline(Timeline line) {
    if (line.count) munmap(line.entries, line.count * sizeof(Entry));
}

static size_t entry_at(Timeline line, double time) {
    size_t low = 0;
    for (size_t high = line.count; high - low > 1;) {
        size_t middle = (low + high) / 2;
        *(line.entries[middle].at <= time ? &low : &high) = middle;
    }
    return low;
}

static nvmlReturn_t lookup(int gpu, const char *name, Value value) {
    nvmlReturn_t result = steady(gpu, name, value);
    Timeline line = open_timeline(gpu, name);
    if (!line.count) return result;
    size_t index = entry_at(line, now());
    int lasts = index + 1 < line.count;
    if (lasts) snprintf(value, sizeof(Value), "%s", line.entries[index].value);
    close_timeline(line);
    return !lasts ? result : value[0] == '!' ? (nvmlReturn_t)atoi(value + 1) : NVML_SUCCESS;
}

/* The integral over that part of the interval which the timeline covers. "from" moves to where that part ends. */
static double played(int gpu, const char *name, double *from, double to) {
    Timeline line = open_timeline(gpu, name);
    double sum = 0;
    for (size_t index = entry_at(line, *from); index + 1 < line.count && *from < to; index++) {
        double until = fmin(line.entries[index + 1].at, to);
        sum += atof(line.entries[index].value) * (until - *from);
        *from = until;
    }
    close_timeline(line);
    return sum;
}

/* "fault" is an error for every call, "hang" until the key goes, "crash", or "freeze" to stop the process. */
static nvmlReturn_t fault(int gpu) {
    Value value;
    nvmlReturn_t result;
    while ((result = lookup(gpu, "fault", value)) == NVML_SUCCESS) {
        if (!strcmp(value, "crash")) raise(SIGSEGV);
        if (!strcmp(value, "freeze")) raise(SIGSTOP);
        usleep(50000);
    }
    return result == NVML_ERROR_NOT_SUPPORTED ? NVML_SUCCESS : result;
}

static nvmlReturn_t text(int gpu, const char *name, char *out, unsigned length) {
    Value value;
    TRY(fault(gpu));
    TRY(lookup(gpu, name, value));
    snprintf(out, length, "%s", value);
    return NVML_SUCCESS;
}

static nvmlReturn_t big(int gpu, const char *name, unsigned long long *out) {
    Value value;
    TRY(text(gpu, name, value, sizeof value));
    *out = strtoull(value, NULL, 0);
    return NVML_SUCCESS;
}

static nvmlReturn_t small(int gpu, const char *name, unsigned *out) {
    unsigned long long value;
    TRY(big(gpu, name, &value));
    *out = value;
    return NVML_SUCCESS;
}

static double real(int gpu, const char *name) {
    Value value;
    return lookup(gpu, name, value) == NVML_SUCCESS ? atof(value) : 0;
}

static double burst_seconds_until(double time, double every, double length) {
    return floor(time / every) * length + fmin(fmod(time, every), length);
}

/* A job that plays at using the GPU keeps a ring of its steps' start and end times in "busy_file". */
static double logged_share(const char *path, double from, double to) {
    double steps[512][2] = {0}, seconds = 0;
    FILE *file = fopen(path, "rb");
    size_t count = file ? fread(steps, sizeof *steps, 512, file) : 0;
    if (file) fclose(file);
    while (count--) seconds += fmax(fmin(steps[count][1], to) - fmax(steps[count][0], from), 0);
    return fmin(seconds / (to - from), 1);
}

static double busy_share(int gpu, const char *name, double from, double to) {
    Value path;
    double every = real(gpu, "burst_every"), length = real(gpu, "burst_length"), share = 1;
    if (every) share = (burst_seconds_until(to, every, length) - burst_seconds_until(from, every, length)) / (to - from);
    if (lookup(gpu, "busy_file", path) == NVML_SUCCESS) share = logged_share(path, from, to);
    /* With a "work_file", the rest of the busy time is a collective, whose kernel only spins on a few SMs. */
    int counts_any_kernel = !strcmp(name, "utilization") || !strcmp(name, "gpm_1") || strstr(name, "process_busy_");
    if (!counts_any_kernel && lookup(gpu, "work_file", path) == NVML_SUCCESS) {
        double work = logged_share(path, from, to);
        share = work + (strcmp(name, "gpm_2") ? 0 : 0.14 * fmax(share - work, 0));
    }
    /* A "wait_file" logs such collectives themselves, and "busy_file" then has only the work. */
    if (lookup(gpu, "wait_file", path) == NVML_SUCCESS)
        share = fmin(share + logged_share(path, from, to) * (counts_any_kernel ? 1 : strcmp(name, "gpm_2") ? 0 : 0.14), 1);
    return share;
}

/* The mean of a timeline, and after its end of the key, which may hold only during a job's steps or bursts. */
static nvmlReturn_t mean(int gpu, const char *name, double from, double to, int follows_work, double *out) {
    Value value = "";
    TRY(fault(gpu));
    double left = 0, rest = from, sum = played(gpu, name, &rest, to);
    *out = sum / (to - from);
    if (rest >= to) return NVML_SUCCESS;
    nvmlReturn_t result = steady(gpu, name, value);
    /* Without a key of its own, graphics activity is the time in which kernels run. */
    if (result && !*value && !strcmp(name, "gpm_1")) result = mean(gpu, "utilization", rest, to, 1, &left);
    else if (!result) left = atof(value) * (follows_work ? busy_share(gpu, name, rest, to) : 1);
    *out += left * ((to - rest) / (to - from));
    return result;
}

static nvmlReturn_t percent(int gpu, const char *name, double from, double to, double *out) {
    return mean(gpu, name, from, to, 1, out);
}

static double mean_or_zero(int gpu, const char *name, double from, double to) {
    double value;
    return mean(gpu, name, from, to, 0, &value) ? 0 : value;
}

/* "copy_to_gpu" and "copy_from_gpu" are percentages of the time. The driver's utilization counts them as busy. */
static nvmlReturn_t utilization(int gpu, double from, double to, double *out) {
    TRY(percent(gpu, "utilization", from, to, out));
    double copying = mean_or_zero(gpu, "copy_to_gpu", from, to) + mean_or_zero(gpu, "copy_from_gpu", from, to);
    if (copying) *out = fmin(*out + copying, 100);
    return NVML_SUCCESS;
}

static double copied_mib_per_second(int gpu, int is_received, double from, double to) {
    double in = mean_or_zero(gpu, "copy_to_gpu", from, to), out = mean_or_zero(gpu, "copy_from_gpu", from, to);
    double link = ldexp(COPY_RATE * real(gpu, "lanes") / 16, real(gpu, "pcie_generation") - 5);
    return link * (is_received ? in + COPY_BACKFLOW * out : out + COPY_BACKFLOW * in) / 100;
}

/* "wanted_power" is what the kernels would draw at "sm_clock". Above the limit, the clock falls while they run. */
typedef struct { double milliwatts, clock_share; } Draw;

static int draw(int gpu, Draw *out) {
    double wanted = real(gpu, "wanted_power") - IDLE_MILLIWATTS, busy, to = now();
    if (wanted <= 0 || percent(gpu, "utilization", to - 1, to, &busy)) return 0;
    double limit = real(gpu, "power_limit"), allowed = fmin(fmax(limit - IDLE_MILLIWATTS, 0) / wanted, 1);
    *out = (Draw){fmin(IDLE_MILLIWATTS + wanted * busy / 100, 0.99 * limit), 1 - (1 - allowed) * busy / 100};
    return 1;
}

static int is_capped(int gpu) {
    Draw drawn;
    return draw(gpu, &drawn) && drawn.clock_share < 1;
}

/* Each reading stands for the time since this process's last one. */
static unsigned long long capped_nanoseconds(int gpu) {
    static double total[MAX_GPUS], read_at[MAX_GPUS];
    if (gpu >= MAX_GPUS) return 0;
    if (read_at[gpu] && is_capped(gpu)) total[gpu] += now() - read_at[gpu];
    read_at[gpu] = now();
    return total[gpu] * 1e9;
}

nvmlReturn_t nvmlInitWithFlags(unsigned flags) { return fault(DRIVER); }
nvmlReturn_t nvmlShutdown(void) { return NVML_SUCCESS; }
const char *nvmlErrorString(nvmlReturn_t result) { return "Stand-in error"; }
nvmlReturn_t nvmlSystemGetDriverVersion(char *out, unsigned length) { return text(DRIVER, "driver", out, length); }
nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *out) { return small(DRIVER, "count", out); }

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned gpu, nvmlDevice_t *out) {
    TRY(fault(gpu));
    *out = (nvmlDevice_t)(intptr_t)(gpu + 1);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t d, char *out, unsigned n) { return text(index_of(d), "uuid", out, n); }
nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t d, char *out, unsigned n) { return text(index_of(d), "name", out, n); }

nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t d, unsigned *out) {
    Value path;
    Draw drawn;
    TRY(small(index_of(d), "power", out));
    if (draw(index_of(d), &drawn)) *out = drawn.milliwatts;
    const char *work = lookup(index_of(d), "wait_file", path) == NVML_SUCCESS ? "busy_file" : "work_file";
    if (lookup(index_of(d), work, path) == NVML_SUCCESS) *out *= 0.25 + 0.75 * logged_share(path, now() - 1, now());
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetEnforcedPowerLimit(nvmlDevice_t d, unsigned *out) {
    return small(index_of(d), "power_limit", out);
}

nvmlReturn_t nvmlDeviceGetPowerManagementDefaultLimit(nvmlDevice_t d, unsigned *out) {
    return small(index_of(d), "default_power_limit", out);
}

nvmlReturn_t nvmlDeviceGetPersistenceMode(nvmlDevice_t d, nvmlEnableState_t *out) {
    return small(index_of(d), "persistence", out);
}

nvmlReturn_t nvmlDeviceGetCudaComputeCapability(nvmlDevice_t d, int *major, int *minor) {
    unsigned both;
    TRY(small(index_of(d), "compute_capability", &both));
    *major = both / 10, *minor = both % 10;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetEncoderUtilization(nvmlDevice_t d, unsigned *out, unsigned *microseconds) {
    *microseconds = SAMPLE_PERIOD * 1e6;
    return small(index_of(d), "encoder", out);
}

nvmlReturn_t nvmlDeviceGetDecoderUtilization(nvmlDevice_t d, unsigned *out, unsigned *microseconds) {
    *microseconds = SAMPLE_PERIOD * 1e6;
    return small(index_of(d), "decoder", out);
}

nvmlReturn_t nvmlDeviceGetTotalEnergyConsumption(nvmlDevice_t d, unsigned long long *out) {
    take(3.1);
    return big(index_of(d), "energy", out);
}

nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t d, nvmlTemperatureSensors_t sensor, unsigned *out) {
    return small(index_of(d), "temperature", out);
}

nvmlReturn_t nvmlDeviceGetCurrentClocksThrottleReasons(nvmlDevice_t d, unsigned long long *out) {
    TRY(big(index_of(d), "throttle_reasons", out));
    if (is_capped(index_of(d))) *out |= nvmlClocksEventReasonSwPowerCap;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t d, nvmlClockType_t clock, unsigned *out) {
    Draw drawn;
    TRY(small(index_of(d), clock == NVML_CLOCK_MEM ? "memory_clock" : "sm_clock", out));
    if (clock != NVML_CLOCK_MEM && draw(index_of(d), &drawn))
        *out -= CLOCK_STEP * lround(*out * (1 - drawn.clock_share) / CLOCK_STEP);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMaxClockInfo(nvmlDevice_t d, nvmlClockType_t clock, unsigned *out) {
    return small(index_of(d), clock == NVML_CLOCK_MEM ? "max_memory_clock" : "max_sm_clock", out);
}

nvmlReturn_t nvmlDeviceGetPcieThroughput(nvmlDevice_t d, nvmlPcieUtilCounter_t counter, unsigned *out) {
    int is_received = counter != NVML_PCIE_UTIL_TX_BYTES;
    TRY(small(index_of(d), is_received ? "pcie_rx" : "pcie_tx", out));
    *out += lround(copied_mib_per_second(index_of(d), is_received, now() - 0.02, now()) * (1 << 20) / 1000);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetCurrPcieLinkGeneration(nvmlDevice_t d, unsigned *out) {
    return small(index_of(d), "pcie_generation", out);
}

nvmlReturn_t nvmlDeviceGetMaxPcieLinkGeneration(nvmlDevice_t d, unsigned *out) {
    return small(index_of(d), "max_pcie_generation", out);
}

nvmlReturn_t nvmlDeviceGetCurrPcieLinkWidth(nvmlDevice_t d, unsigned *out) { return small(index_of(d), "lanes", out); }
nvmlReturn_t nvmlDeviceGetMaxPcieLinkWidth(nvmlDevice_t d, unsigned *out) { return small(index_of(d), "max_lanes", out); }

nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t d, nvmlPciInfo_t *out) {
    memset(out, 0, sizeof *out);
    out->domain = real(index_of(d), "pci_domain");
    out->device = real(index_of(d), "pci_device");
    return small(index_of(d), "pci_bus", &out->bus);
}

nvmlReturn_t nvmlDeviceGetMinorNumber(nvmlDevice_t d, unsigned *out) { return small(index_of(d), "minor", out); }

nvmlReturn_t nvmlDeviceGetRemappedRows(nvmlDevice_t d, unsigned *corrected, unsigned *uncorrected, unsigned *pending,
                                       unsigned *failed) {
    Value value;
    TRY(text(index_of(d), "remapped_rows", value, sizeof value));
    sscanf(value, "%u %u %u %u", corrected, uncorrected, pending, failed);
    return NVML_SUCCESS;
}

/* "nvlinks" has a digit for each link's state. */
static nvmlReturn_t link_state(int gpu, unsigned link, unsigned long long *out) {
    Value states;
    TRY(text(gpu, "nvlinks", states, sizeof states));
    if (link >= strlen(states)) return NVML_ERROR_INVALID_ARGUMENT;
    *out = states[link] - '0';
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetNvLinkState(nvmlDevice_t d, unsigned link, nvmlEnableState_t *out) {
    unsigned long long state;
    TRY(link_state(index_of(d), link, &state));
    *out = state == 1;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t d, unsigned *current, unsigned *pending) {
    return small(index_of(d), "mig_mode", current);
}

nvmlReturn_t nvmlDeviceGetMaxMigDeviceCount(nvmlDevice_t d, unsigned *out) {
    *out = 7;
    return fault(index_of(d));
}

nvmlReturn_t nvmlDeviceGetGpuInstanceId(nvmlDevice_t d, unsigned *out) { return small(index_of(d), "gpu_instance", out); }

nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t d, unsigned slot, nvmlDevice_t *out) {
    unsigned instance;
    *out = (nvmlDevice_t)(intptr_t)(100 * (index_of(d) + 1) + slot + 1);
    return nvmlDeviceGetGpuInstanceId(*out, &instance) ? NVML_ERROR_NOT_FOUND : NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetAttributes_v2(nvmlDevice_t d, nvmlDeviceAttributes_t *out) {
    return small(index_of(d), "multiprocessors", &out->multiprocessorCount);
}

/* "xids" lists the events so far. A set gets those that are added after it was registered. */
static int xid_at(int gpu, int position) {
    Value xids;
    char *rest, *code = lookup(gpu, "xids", xids) ? NULL : strtok_r(xids, " ", &rest);
    while (code && position--) code = strtok_r(NULL, " ", &rest);
    return code ? atoi(code) : 0;
}

nvmlReturn_t nvmlDeviceGetSupportedEventTypes(nvmlDevice_t d, unsigned long long *out) {
    return big(index_of(d), "event_types", out);
}

/* A wait sleeps until the state file is replaced, since a real one costs no CPU either. */
nvmlReturn_t nvmlEventSetCreate(nvmlEventSet_t *out) {
    *out = calloc(1, sizeof **out);
    char *state = strdupa(getenv("NVML_DOUBLE_STATE"));
    (*out)->changes = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
    inotify_add_watch((*out)->changes, dirname(state), IN_MOVED_TO);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlEventSetFree(nvmlEventSet_t set) {
    close(set->changes);
    free(set);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceRegisterEvents(nvmlDevice_t d, unsigned long long types, nvmlEventSet_t set) {
    if (types != nvmlEventTypeXidCriticalError) return NVML_ERROR_NOT_SUPPORTED;
    for (set->gpu = index_of(d); xid_at(set->gpu, set->delivered);) set->delivered++;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlEventSetWait_v2(nvmlEventSet_t set, nvmlEventData_t *out, unsigned milliseconds) {
    char events[4096];
    while (!(out->eventData = xid_at(set->gpu, set->delivered))) {
        if (poll(&(struct pollfd){set->changes, POLLIN}, 1, milliseconds) <= 0) return NVML_ERROR_TIMEOUT;
        while (read(set->changes, events, sizeof events) > 0) usleep(2000);
    }
    set->delivered++;
    return NVML_SUCCESS;
}

static nvmlReturn_t memory(int gpu, nvmlMemory_v2_t *out) {
    TRY(big(gpu, "memory_total", &out->total));
    TRY(big(gpu, "memory_reserved", &out->reserved));
    TRY(big(gpu, "memory_used", &out->used));
    if (big(gpu, "memory_free", &out->free)) out->free = out->total - out->reserved - out->used;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t d, nvmlMemory_t *out) {
    nvmlMemory_v2_t full;
    TRY(memory(index_of(d), &full));
    *out = (nvmlMemory_t){.total = full.total, .free = full.free, .used = full.used + full.reserved};
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t d, nvmlUtilization_t *out) {
    double gpu, vram, to = now();
    TRY(utilization(index_of(d), to - SAMPLE_PERIOD, to, &gpu));
    TRY(percent(index_of(d), "memory_utilization", to - SAMPLE_PERIOD, to, &vram));
    *out = (nvmlUtilization_t){.gpu = lround(gpu), .memory = lround(vram)};
    return NVML_SUCCESS;
}

/* "dry_when_idle" leaves out samples of 0, as some GPUs do; "garbage_sample" replaces every fifth. */
nvmlReturn_t nvmlDeviceGetSamples(nvmlDevice_t d, nvmlSamplingType_t type, unsigned long long last_seen,
                                  nvmlValueType_t *value_type, unsigned *count, nvmlSample_t *samples) {
    int gpu = index_of(d);
    unsigned found = 0, garbage = real(gpu, "garbage_sample");
    if (samples) take(2.0); /* and not when it is only asked for the room that it needs */
    TRY(fault(gpu));
    if (type != NVML_GPU_UTILIZATION_SAMPLES && type != NVML_MEMORY_UTILIZATION_SAMPLES) return NVML_ERROR_NOT_SUPPORTED;
    *value_type = NVML_VALUE_TYPE_UNSIGNED_INT;
    if (!samples) {
        *count = RING_SIZE;
        return NVML_SUCCESS;
    }
    long newest = now() / SAMPLE_PERIOD;
    for (long tick = newest - RING_SIZE + 1; tick <= newest && found < *count; tick++) {
        double value, at = tick * SAMPLE_PERIOD;
        unsigned long long stamp = at * 1e6;
        if (stamp <= last_seen) continue;
        TRY(type == NVML_GPU_UTILIZATION_SAMPLES ? utilization(gpu, at - SAMPLE_PERIOD, at, &value)
                                                 : percent(gpu, "memory_utilization", at - SAMPLE_PERIOD, at, &value));
        if (!lround(value) && real(gpu, "dry_when_idle")) continue;
        samples[found].timeStamp = stamp;
        samples[found++].sampleValue.uiVal = garbage && tick % 5 == 0 ? garbage : lround(value);
    }
    *count = found;
    return found ? NVML_SUCCESS : NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlDeviceGetFieldValues(nvmlDevice_t d, int count, nvmlFieldValue_t *fields) {
    take(1.2);
    TRY(fault(index_of(d)));
    for (nvmlFieldValue_t *field = fields; field < fields + count; field++) {
        char name[32];
        Value states;
        sprintf(name, field->scopeId ? "field_%u_%u" : "field_%u", field->fieldId, field->scopeId);
        field->nvmlReturn = big(index_of(d), name, &field->value.ullVal);
        if (field->fieldId == NVML_FI_DEV_PERF_POLICY_POWER && !field->nvmlReturn)
            field->value.ullVal += capped_nanoseconds(index_of(d));
        if (field->fieldId == NVML_FI_DEV_NVLINK_LINK_COUNT && !(field->nvmlReturn = lookup(index_of(d), "nvlinks", states)))
            field->value.ullVal = strlen(states);
#ifndef OLD_DRIVER
        if (field->fieldId == NVML_FI_DEV_NVLINK_GET_STATE)
            field->nvmlReturn = link_state(index_of(d), field->scopeId, &field->value.ullVal);
#endif
        field->valueType = NVML_VALUE_TYPE_UNSIGNED_LONG_LONG;
        if (field->fieldId == NVML_FI_DEV_MEMORY_TEMP) { /* a 32-bit member, with junk in the rest of the union */
            field->valueType = NVML_VALUE_TYPE_UNSIGNED_INT;
            field->value.ullVal |= 0xdeadULL << 32;
        }
    }
    return NVML_SUCCESS;
}

/* Jobs add their own pids to "pids_file". Like the driver, it lists those that still live.
 * PID=ID lists a process under another id, as in a container. */
static void add_the_living(int gpu, Value pids) {
    Value path;
    FILE *file = lookup(gpu, "pids_file", path) == NVML_SUCCESS ? fopen(path, "r") : NULL;
    if (!file) return;
    for (int pid; fscanf(file, "%d", &pid) == 1 && strlen(pids) < sizeof(Value) - 16;) {
        char state = 'Z';
        int id;
        if (fscanf(file, "=%d", &id) != 1) id = pid;
        sprintf(path, "/proc/%d/stat", pid);
        FILE *stat = fopen(path, "r");
        if (stat && fscanf(stat, "%*d (%*[^)]) %c", &state) == 1 && state != 'Z') sprintf(pids + strlen(pids), " %d", id);
        if (stat) fclose(stat);
    }
    fclose(file);
}

/* A list holds PID or PID:BYTES. "long_process_entries" pads each entry, as early 535 drivers do. */
static nvmlReturn_t processes(nvmlDevice_t d, const char *list, unsigned *count, nvmlProcessInfo_v2_t *out) {
    Value pids;
    char *rest;
    unsigned room = *count;
    TRY(text(index_of(d), list, pids, sizeof pids));
    if (!strcmp(list, "pids")) add_the_living(index_of(d), pids);
    size_t length = sizeof *out + 8 * real(index_of(d), "long_process_entries");
    *count = 0;
    for (char *pid = strtok_r(pids, " ", &rest); pid; pid = strtok_r(NULL, " ", &rest), ++*count) {
        char *memory = strchr(pid, ':');
        nvmlProcessInfo_v2_t entry = {atoi(pid), memory ? strtoull(memory + 1, NULL, 0) : 1 << 30, 0xFFFFFFFF, 0xFFFFFFFF};
        if (*count < room) memcpy((char *)out + *count * length, &entry, sizeof entry);
    }
    return *count > room ? NVML_ERROR_INSUFFICIENT_SIZE : NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v2(nvmlDevice_t d, unsigned *count, nvmlProcessInfo_v2_t *out) {
    take(0.04);
    return processes(d, "pids", count, out);
}

/* "process_utilization" switches this on. Each listed process that ran gets one sample, the mean of "process_busy_PID". */
nvmlReturn_t nvmlDeviceGetProcessUtilization(nvmlDevice_t d, nvmlProcessUtilizationSample_t *out, unsigned *count,
                                             unsigned long long last_seen) {
    unsigned supported, found = 0;
    struct timespec wall;
    TRY(small(index_of(d), "process_utilization", &supported));
    clock_gettime(CLOCK_REALTIME, &wall);
    unsigned long long stamp = wall.tv_sec * 1000000ULL + wall.tv_nsec / 1000;
    if (stamp <= last_seen) return NVML_ERROR_NOT_FOUND;
    double to = now(), from = to - fmin((stamp - last_seen) / 1e6, RING_SIZE * SAMPLE_PERIOD), busy;
    for (int list = 0; list < 2; list++) {
        Value pids;
        char *rest, name[32];
        if (lookup(index_of(d), list ? "mps_pids" : "pids", pids)) continue;
        for (char *pid = strtok_r(pids, " ", &rest); pid; pid = strtok_r(NULL, " ", &rest)) {
            sprintf(name, "process_busy_%d", atoi(pid));
            if (percent(index_of(d), name, from, to, &busy) || !lround(busy)) continue;
            if (out && found < *count) out[found] = (nvmlProcessUtilizationSample_t){atoi(pid), stamp, lround(busy)};
            found++;
        }
    }
    int fits = out && found <= *count;
    *count = fits ? found : found + RING_SIZE;
    return !found ? NVML_ERROR_NOT_FOUND : fits ? NVML_SUCCESS : NVML_ERROR_INSUFFICIENT_SIZE;
}

#ifndef OLD_DRIVER
nvmlReturn_t nvmlDeviceGetMPSComputeRunningProcesses_v2(nvmlDevice_t d, unsigned *count, nvmlProcessInfo_v2_t *out) {
    return processes(d, "mps_pids", count, out);
}

nvmlReturn_t nvmlDeviceGetMPSComputeRunningProcesses_v3(nvmlDevice_t d, unsigned *count, nvmlProcessInfo_t *out) {
    return processes(d, "mps_pids", count, out);
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t d, unsigned *count, nvmlProcessInfo_t *out) {
    return nvmlDeviceGetComputeRunningProcesses_v2(d, count, out);
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t d, nvmlMemory_v2_t *out) {
    return out->version == nvmlMemory_v2 ? memory(index_of(d), out) : NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
}

nvmlReturn_t nvmlDeviceGetTemperatureV(nvmlDevice_t d, nvmlTemperature_t *out) {
    return small(index_of(d), "temperature", (unsigned *)&out->temperature);
}

nvmlReturn_t nvmlDeviceGetCurrentClocksEventReasons(nvmlDevice_t d, unsigned long long *out) {
    return nvmlDeviceGetCurrentClocksThrottleReasons(d, out);
}

/* "fabric" is state, status, health mask and summary. */
nvmlReturn_t nvmlDeviceGetGpuFabricInfoV(nvmlDevice_t d, nvmlGpuFabricInfoV_t *out) {
    Value value;
    unsigned char summary = 0;
    TRY(text(index_of(d), "fabric", value, sizeof value));
    int has_summary = sscanf(value, "%hhu %u %u %hhu", &out->state, &out->status, &out->healthMask, &summary) == 4;
    if (out->version == nvmlGpuFabricInfo_v2) return NVML_SUCCESS;
    out->healthSummary = summary;
    return has_summary ? NVML_SUCCESS : NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
}

nvmlReturn_t nvmlGpmQueryDeviceSupport(nvmlDevice_t d, nvmlGpmSupport_t *out) {
    return small(index_of(d), "gpm", &out->isSupportedDevice);
}

nvmlReturn_t nvmlGpmSampleAlloc(nvmlGpmSample_t *out) {
    *out = calloc(1, sizeof **out);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlGpmSampleFree(nvmlGpmSample_t sample) {
    free(sample);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlGpmSampleGet(nvmlDevice_t d, nvmlGpmSample_t sample) {
    unsigned supported;
    take(0.06);
    TRY(small(index_of(d), "gpm", &supported));
    *sample = (struct nvmlGpmSample_st){index_of(d), now()};
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlGpmMigSampleGet(nvmlDevice_t d, unsigned instance, nvmlGpmSample_t sample) {
    for (int first = 100 * (index_of(d) + 1), device = first; device < first + 7; device++) {
        *sample = (struct nvmlGpmSample_st){device, now()};
        if (real(device, "gpu_instance") == instance) return NVML_SUCCESS;
    }
    return NVML_ERROR_INVALID_ARGUMENT;
}

nvmlReturn_t nvmlGpmMetricsGet(nvmlGpmMetricsGet_t *request) {
    if (real(request->sample2->gpu, "crashes_in_gpm")) raise(SIGSEGV);
    double from = request->sample1->at, to = request->sample2->at;
    if (request->version != NVML_GPM_METRICS_GET_VERSION || !from || to - from <= 0.1) return NVML_ERROR_INVALID_ARGUMENT;
    for (nvmlGpmMetric_t *metric = request->metrics; metric < request->metrics + request->numMetrics; metric++) {
        char name[32];
        sprintf(name, "gpm_%u", metric->metricId);
        int gpu = request->sample2->gpu, is_rate = metric->metricId >= NVML_GPM_METRIC_PCIE_TX_PER_SEC;
        metric->nvmlReturn = mean(gpu, name, from, to, !is_rate, &metric->value);
        if (metric->metricId == NVML_GPM_METRIC_PCIE_TX_PER_SEC || metric->metricId == NVML_GPM_METRIC_PCIE_RX_PER_SEC)
            metric->value += copied_mib_per_second(gpu, metric->metricId == NVML_GPM_METRIC_PCIE_RX_PER_SEC, from, to);
    }
    return NVML_SUCCESS;
}
#endif
