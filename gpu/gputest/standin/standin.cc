// A stand-in for libamdhip64 and libcuda that runs kernels on the host. The calls that the two have in
// common are written once, for HIP.
#include <elf.h>

#include "gpu.h"
#include "compiler.h"

// CALL begins every call that needs a device.
#define CALL \
	std::lock_guard<std::mutex> guard(lock); \
	if (current < 0) return misuse(invalidDevice, "a call on a thread without a device: ", __func__); \
	if (broken) return illegalAddress

#define ALSO(cuda, hip) API decltype(hip) cuda __attribute__((alias(#hip)));

// Devices

API int hipInit(unsigned) { return setup.gpus ? success : noDevice; }
API int hipRuntimeGetVersion(int *version) { return *version = 60300000, success; }
API int cuDriverGetVersion(int *version) { return *version = 13000, success; }
API int hipGetDeviceCount(int *count) { return *count = setup.gpus, hipInit(0); }
API int hipDeviceGet(int *device, int index) { return *device = index, index < setup.gpus ? success : invalidDevice; }
API int hipDeviceGetName(char *name, int size, int) { return snprintf(name, size, "stand-in"), success; }
API int hipDeviceGetPCIBusId(char *bus, int size, int device) { return snprintf(bus, size, "0000:%02X:00.0", 0xC0 + device), success; }
API int hipDeviceTotalMem(size_t *bytes, int) { return *bytes = setup.memory, success; }

API const char *hipGetErrorName(int result) {
	return result == outOfMemory ? "hipErrorOutOfMemory" : result == illegalAddress ? "hipErrorIllegalAddress" : result == notFound ? "hipErrorNotFound" : "hipErrorOther";
}
API int cuGetErrorName(int result, const char **name) { return *name = hipGetErrorName(result), success; }

API int hipDeviceGetAttribute(int *value, int attribute, int) {
	return *value = attribute == 87 ? setup.wave : attribute == 63 ? 4 : 0, *value ? success : invalidValue;
}
API int cuDeviceGetAttribute(int *value, int attribute, int) {
	return *value = attribute == 10 ? setup.wave : attribute == 16 ? 4 : attribute == 75 ? 9 : 0, *value || attribute == 76 ? success : invalidValue;
}
API int hipGetDevicePropertiesR0600(char *properties, int) {
	memset(properties, 0, 1472);
	return sprintf(properties + 1160, "%s:sramecc+:xnack-", setup.arch), success;
}

API int hipSetDevice(int device) { return device < setup.gpus ? current = device, success : invalidDevice; }
API int hipSetDeviceFlags(unsigned) { return current < 0 ? invalidDevice : success; }
API int cuDevicePrimaryCtxRetain(void **context, int device) { return *context = &used[device], success; }
API int cuDevicePrimaryCtxRelease_v2(int) { return success; }
API int cuCtxSetCurrent(void *context) { return hipSetDevice(static_cast<size_t *>(context) - used); }
API int hipDeviceSynchronize() {
	CALL;
	return reachAll(), outcome();
}

// Memory

API int hipMemGetInfo(size_t *free, size_t *total) {
	CALL;
	return *free = setup.memory - used[current], *total = setup.memory, success;
}

API int hipMalloc(void **address, size_t size) {
	CALL;
	size_t margin = setup.sanitized ? 0 : guardBytes;
	if (size > setup.memory - used[current] || posix_memalign(address, 256, size + 2 * margin)) return outOfMemory;
	char *start = static_cast<char *>(memset(*address, poison, size + 2 * margin)) + margin;
	if (auto old = leftovers.find(size); old != leftovers.end()) memcpy(start, old->second.data(), size);
	used[current] += size, buffers[start] = {size, current}, *address = start;
	return success;
}

API int hipFree(void *address) {
	CALL;
	if (reachAll(); int result = outcome()) return result;
	auto buffer = buffers.find(static_cast<char *>(address));
	if (buffer == buffers.end()) return misuse(invalidValue, "freeing what was not allocated");
	used[buffer->second.gpu] -= buffer->second.size;
	if (setup.stale) leftovers[buffer->second.size].assign(buffer->first, buffer->first + buffer->second.size);
	memset(address, poison, buffer->second.size);
	free(buffer->first - (setup.sanitized ? 0 : guardBytes));
	return buffers.erase(buffer), success;
}

API int hipHostMalloc(void **address, size_t size, unsigned) {
	CALL;
	if (posix_memalign(address, getpagesize(), size)) return outOfMemory;
	return pinned[static_cast<char *>(memset(*address, poison, size))] = {size, current}, success;
}

API int hipHostFree(void *address) {
	CALL;
	if (reachAll(); int result = outcome()) return result;
	if (!pinned.erase(static_cast<char *>(address))) return misuse(invalidValue, "freeing host memory that was not allocated");
	return free(address), success;
}

API int hipHostRegister(void *address, size_t size, unsigned) {
	CALL;
	if (setup.unpinnable) return outOfMemory;
	if (touches(pinned, address, size)) return misuse(alreadyRegistered, "registering memory twice");
	if (madvise(address, size, 23 /* MADV_POPULATE_WRITE */)) return misuse(invalidValue, "registering memory that is not writable pages");
	journal("register %zu", size);
	return pinned[static_cast<char *>(address)] = {size, current}, success;
}

API int hipHostUnregister(void *address) {
	CALL;
	auto range = pinned.find(static_cast<char *>(address));
	if (range == pinned.end()) return misuse(notRegistered, "unregistering what is not registered");
	checkPages(range->first, range->second.size);
	journal("unregister %zu", range->second.size);
	return pinned.erase(range), success;
}

static int transfer(void *to, const void *from, size_t size, Stream *stream, const void *device, const void *host) {
	CALL;
	if (!onDevice(device, size)) return misuse(invalidValue, "a copy outside this GPU's buffers");
	bool isPinned = holding(pinned, host, size) != pinned.end();
	if (!isPinned && touches(pinned, host, size)) return misuse(invalidValue, "a copy across the border of a registration");
	if (isPinned && size >= 64 << 10) journal("pinned copy %zu", size);
	return enqueue(stream, [=] {
		if (isPinned && holding(pinned, host, size) == pinned.end()) broken = misuse(illegalAddress, "memory was unregistered before its copy");
		if (isPinned) checkPages(static_cast<char *>(const_cast<void *>(host)), size);
		memcpy(to, from, size);
	});
}

API int hipMemcpyHtoDAsync(void *to, void *from, size_t size, Stream *stream) { return transfer(to, from, size, stream, to, from); }
API int hipMemcpyDtoHAsync(void *to, void *from, size_t size, Stream *stream) { return transfer(to, from, size, stream, from, to); }

API int hipMemcpyDtoH(void *to, void *from, size_t size) {
	CALL;
	if (holding(globals, from, size) == globals.end()) return misuse(invalidValue, "a copy outside the module's variables");
	return memcpy(to, from, size), success;
}

API int hipMemcpyDtoDAsync(void *to, void *from, size_t size, Stream *stream) {
	CALL;
	if (!onDevice(to, size) || !onDevice(from, size)) return misuse(invalidValue, "a copy outside this GPU's buffers");
	if (size_t(labs(static_cast<char *>(to) - static_cast<char *>(from))) < size) return misuse(invalidValue, "a copy onto itself");
	return enqueue(stream, [=] { memcpy(to, from, size); });
}

API int hipMemsetD8Async(void *to, unsigned char value, size_t size, Stream *stream) {
	CALL;
	if (!onDevice(to, size)) return misuse(invalidValue, "a fill outside this GPU's buffers");
	return enqueue(stream, [=] { memset(to, value, size); });
}

API int hipMemsetD8(void *to, unsigned char value, size_t size) {
	CALL;
	return onDevice(to, size) ? memset(to, value, size), success : misuse(invalidValue, "a fill outside this GPU's buffers");
}

// Streams and events

API int hipStreamCreateWithFlags(Stream **stream, unsigned) {
	CALL;
	return streams.push_back(*stream = new Stream{current}), success;
}

API int hipStreamDestroy(Stream *stream) {
	CALL;
	return stream->gpu = -1, await({stream, stream->queued});
}

API int hipEventCreateWithFlags(Event **event, unsigned flags) {
	CALL;
	return *event = new Event{{}, !(flags & 2)}, success;
}

API int hipEventDestroy(Event *) { return success; } // queued work may still point to it

API int hipEventRecord(Event *event, Stream *stream) {
	CALL;
	int result = enqueue(stream, [=] { event->milliseconds = now(); });
	return event->mark = {stream, stream->queued}, result;
}

API int hipStreamWaitEvent(Stream *stream, Event *event, unsigned) {
	CALL;
	return enqueue(stream, [mark = event->mark] { reach(mark); });
}

API int hipEventSynchronize(Event *event) {
	CALL;
	return await(event->mark);
}

API int hipEventQuery(Event *event) {
	CALL;
	return event->mark.stream && event->mark.stream->done < event->mark.place ? notReady : success;
}

API int hipEventElapsedTime(float *milliseconds, Event *begin, Event *end) {
	CALL;
	if (!begin->timed || !end->timed || end->mark.stream->done < end->mark.place) return misuse(invalidHandle, "an event without a time");
	return *milliseconds = end->milliseconds - begin->milliseconds, success;
}

// Modules

// hostCode returns the shared object that stands for an image. For real code, the test has put one in
// the folder, named by the image's hash.
static char *hostCode(const char *image, size_t *size) {
	auto header = reinterpret_cast<const Elf64_Ehdr *>(image);
	bool isELF = !strncmp(image, ELFMAG, SELFMAG);
	*size = isELF ? header->e_shoff + header->e_shnum * header->e_shentsize : strlen(image);
	if (isELF && header->e_machine == EM_X86_64) return static_cast<char *>(memcpy(malloc(*size), image, *size));
	unsigned long long hash = 14695981039346656037ull;
	for (size_t i = 0; i < *size; i++) hash = (hash ^ static_cast<unsigned char>(image[i])) * 1099511628211;
	char name[32];
	sprintf(name, "%016llx.so", hash);
	FILE *file = openInFolder(name, "re");
	char *code = file ? slurp(file, size) : nullptr;
	return file && fclose(file), code;
}

API int hipModuleLoadData(void **module, const void *image) {
	CALL;
	size_t size;
	char *code = hostCode(static_cast<const char *>(image), &size), path[4200];
	if (!code) return invalidImage;
	// A real file lets AddressSanitizer name source lines.
	snprintf(path, sizeof path, "%s/module-XXXXXX", setup.folder);
	int file = mkstemp(path);
	*module = write(file, code, size) == long(size) && !close(file) ? dlopen(path, RTLD_NOW) : nullptr;
	free(code);
	if (!*module) return misuse(invalidImage, "a module that does not load: ", dlerror());
	return journal("load on GPU %d", current), success;
}

API int hipModuleUnload(void *) { return success; } // AddressSanitizer does not forget its variables

API int hipModuleGetFunction(Function **function, void *module, const char *name) {
	CALL;
	char entry[80], shape[80];
	snprintf(entry, sizeof entry, "%s_entry", name), snprintf(shape, sizeof shape, "%s_shape", name);
	if (!dlsym(module, entry)) return notFound;
	*function = new Function{static_cast<Entry *>(dlsym(module, entry)), static_cast<unsigned *>(dlsym(module, shape))};
	return snprintf((*function)->name, sizeof(*function)->name, "%s", name), success;
}

API int hipModuleGetGlobal(void **address, size_t *size, void *module, const char *name) {
	CALL;
	if (!(*address = dlsym(module, name))) return notFound;
	return globals[static_cast<char *>(*address)] = {*size = 8, current}, success;
}

static int launch(Function *kernel, unsigned blocks, unsigned threads, bool flat, Stream *stream, const void *given, size_t size) {
	CALL;
	if (!flat || !blocks || threads != kernel->shape[0] || size != kernel->shape[1]) return misuse(invalidValue, "a wrong launch of ", kernel->name);
	std::vector<char> arguments(static_cast<const char *>(given), static_cast<const char *>(given) + size);
	journal("launch %s", kernel->name);
	return enqueue(stream, [=] { execute(*kernel, arguments.data(), blocks); });
}

API int hipModuleLaunchKernel(Function *kernel, unsigned x, unsigned y, unsigned z, unsigned threadsX, unsigned threadsY, unsigned threadsZ,
                              unsigned shared, Stream *stream, void **parameters, void **extra) {
	auto key = [=](int i) { return reinterpret_cast<size_t>(extra[i]); };
	if (parameters || !extra || key(0) != 1 || key(2) != 2 || key(4) != 3) return misuse(invalidValue, "arguments in a form that ROCm 5 lacks");
	return launch(kernel, x, threadsX, y * z * threadsY * threadsZ == 1 && !shared, stream, extra[1], *static_cast<size_t *>(extra[3]));
}

API int cuLaunchKernel(Function *kernel, unsigned x, unsigned y, unsigned z, unsigned threadsX, unsigned threadsY, unsigned threadsZ,
                       unsigned shared, Stream *stream, void **parameters, void **extra) {
	return launch(kernel, x, threadsX, y * z * threadsY * threadsZ == 1 && !shared && !extra, stream, parameters[0], kernel->shape[1]);
}

ALSO(cuInit, hipInit) ALSO(cuDeviceGetCount, hipGetDeviceCount) ALSO(cuDeviceGet, hipDeviceGet) ALSO(cuDeviceGetName, hipDeviceGetName)
ALSO(cuDeviceGetPCIBusId, hipDeviceGetPCIBusId) ALSO(cuDeviceTotalMem_v2, hipDeviceTotalMem) ALSO(cuCtxSynchronize, hipDeviceSynchronize)
ALSO(cuMemGetInfo_v2, hipMemGetInfo) ALSO(cuMemAlloc_v2, hipMalloc) ALSO(cuMemFree_v2, hipFree) ALSO(cuMemHostAlloc, hipHostMalloc)
ALSO(cuMemFreeHost, hipHostFree) ALSO(cuMemHostRegister_v2, hipHostRegister) ALSO(cuMemHostUnregister, hipHostUnregister)
ALSO(cuMemcpyHtoDAsync_v2, hipMemcpyHtoDAsync) ALSO(cuMemcpyDtoHAsync_v2, hipMemcpyDtoHAsync) ALSO(cuMemcpyDtoH_v2, hipMemcpyDtoH)
ALSO(cuMemcpyDtoDAsync_v2, hipMemcpyDtoDAsync) ALSO(cuMemsetD8Async, hipMemsetD8Async) ALSO(cuMemsetD8_v2, hipMemsetD8)
ALSO(cuStreamCreate, hipStreamCreateWithFlags)
ALSO(cuStreamDestroy_v2, hipStreamDestroy) ALSO(cuStreamWaitEvent, hipStreamWaitEvent) ALSO(cuEventCreate, hipEventCreateWithFlags)
ALSO(cuEventDestroy_v2, hipEventDestroy) ALSO(cuEventRecord, hipEventRecord) ALSO(cuEventQuery, hipEventQuery)
ALSO(cuEventSynchronize, hipEventSynchronize) ALSO(cuEventElapsedTime, hipEventElapsedTime) ALSO(cuModuleLoadData, hipModuleLoadData)
ALSO(cuModuleUnload, hipModuleUnload) ALSO(cuModuleGetFunction, hipModuleGetFunction) ALSO(cuModuleGetGlobal_v2, hipModuleGetGlobal)
ALSO(nvrtcGetErrorString, hiprtcGetErrorString) ALSO(nvrtcCreateProgram, hiprtcCreateProgram) ALSO(nvrtcCompileProgram, hiprtcCompileProgram)
ALSO(nvrtcGetProgramLogSize, hiprtcGetProgramLogSize) ALSO(nvrtcGetProgramLog, hiprtcGetProgramLog)
ALSO(nvrtcGetCUBINSize, hiprtcGetCodeSize) ALSO(nvrtcGetCUBIN, hiprtcGetCode)
