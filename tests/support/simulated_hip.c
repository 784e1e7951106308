/* HIP's device list, written from hip_runtime_api.h and from how ROCm 6.3 starts. It computes
 * nothing. Like the real one it reads the topology in /sys, opens the nodes, and starts only once. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { hipSuccess = 0, hipErrorNoDevice = 100, hipErrorInvalidDevice = 101, MOST = 16 };
typedef struct { char name[256]; char between[140]; char gcnArchName[256]; } hipDeviceProp_tR0000;
typedef struct { unsigned long long target, location, unique, minor; } Gpu;

static Gpu gpus[MOST];
static int count, started;

static unsigned long long property(const char *text, const char *name) {
    const char *at = strstr(text, name);
    return at ? strtoull(at + strlen(name), NULL, 10) : 0;
}

static void apply(const char *mask) {
    Gpu kept[MOST];
    char copy[256], *rest = copy, *entry, *end, uuid[32];
    int left = 0;
    snprintf(copy, sizeof copy, "%s", mask);
    while ((entry = strsep(&rest, ",")) && *entry && left < MOST) {
        long index = strtol(entry, &end, 10);
        if (*end) index = -1;
        for (int at = 0; at < count && !strncmp(entry, "GPU-", 4); at++) {
            sprintf(uuid, "GPU-%016llx", gpus[at].unique);
            if (strstr(uuid, entry)) index = at;
        }
        if (index < 0 || index >= count) break;
        kept[left++] = gpus[index];
    }
    memcpy(gpus, kept, sizeof kept);
    count = left;
}

static int start(void) {
    const char *override = getenv("HSA_OVERRIDE_GFX_VERSION"), *mask;
    char path[128], text[4096], extra;
    unsigned major, minor, step;
    if (open("/dev/kfd", O_RDWR) < 0) return hipSuccess;
    if (override && sscanf(override, "%u.%u.%u%c", &major, &minor, &step, &extra) != 3)
        return hipErrorInvalidDevice;
    for (int node = 0; node < MOST; node++) {
        sprintf(path, "/sys/class/kfd/kfd/topology/nodes/%d/properties", node);
        int file = open(path, O_RDONLY);
        if (file < 0) break;
        text[read(file, text, sizeof text - 1)] = 0;
        close(file);
        if (!property(text, "simd_count ")) continue;
        Gpu gpu = {property(text, "gfx_target_version "), property(text, "location_id "),
                   property(text, "unique_id "), property(text, "drm_render_minor ")};
        if (override) gpu.target = major * 10000 + minor * 100 + step;
        sprintf(path, "/dev/dri/renderD%llu", gpu.minor);
        if (open(path, O_RDWR) >= 0) gpus[count++] = gpu;
        else if (errno != ENOENT && errno != EPERM) return count = 0, hipErrorInvalidDevice;
    }
    if ((mask = getenv("ROCR_VISIBLE_DEVICES"))) apply(mask);
    if ((mask = getenv("HIP_VISIBLE_DEVICES")) || (mask = getenv("CUDA_VISIBLE_DEVICES")))
        apply(mask);
    return hipSuccess;
}

int hipInit(unsigned flags) {
    int failure = started++ ? hipSuccess : start();
    return failure ? failure : count ? hipSuccess : hipErrorNoDevice;
}

int hipGetDeviceCount(int *number) {
    int status = hipInit(0);
    *number = count;
    return status;
}

int hipRuntimeGetVersion(int *version) { return *version = 60342134, hipSuccess; }
int hipSetDevice(int device) { return hipInit(0); }
int hipMalloc(void **memory, size_t size) { return hipInit(0); }

const char *hipGetErrorName(int error) {
    return error == hipErrorNoDevice ? "hipErrorNoDevice" : "hipErrorInvalidDevice";
}

int hipDeviceGetName(char *name, int length, int device) {
    return snprintf(name, length, "Simulated Radeon"), hipSuccess;
}

int hipDeviceGetPCIBusId(char *id, int length, int device) {
    return snprintf(id, length, "0000:%02llx:00.0", gpus[device].location >> 8), hipSuccess;
}

int hipDeviceGetUuid(char *uuid, int device) {
    char digits[17];
    sprintf(digits, "%016llx", gpus[device].unique);
    return memcpy(uuid, digits, 16), hipSuccess;
}

int hipGetDeviceProperties(hipDeviceProp_tR0000 *properties, int device) {
    unsigned long long target = gpus[device].target;
    hipDeviceGetName(properties->name, sizeof properties->name, device);
    sprintf(properties->gcnArchName, "gfx%llu%llx%llx:xnack-", target / 10000, target / 100 % 100,
            target % 100);
    return hipSuccess;
}
