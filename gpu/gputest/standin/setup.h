// The stand-in's folder: its settings, and the journal of what it was asked to do.
#pragma once
#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define API extern "C" __attribute__((visibility("default")))

// Setup is gputest.Config. Each copy of the library has its own, in a file beside it.
struct Setup {
	char folder[4096], arch[64], stall[64], fault[64], wrong[64], crash[64];
	int gpus, wave, reverse, after, unpinnable, stale, sanitized;
	size_t memory;
};

static Setup readSetup() {
	Setup s{};
	Dl_info self;
	dladdr(reinterpret_cast<void *>(readSetup), &self);
	snprintf(s.folder, sizeof s.folder, "%s", self.dli_fname);
	strcpy(strrchr(s.folder, '/'), "/setup");
	FILE *file = fopen(s.folder, "re");
	if (!file || fscanf(file, "%d %d %d %zu %d %d %d %d %63s %63s %63s %63s %63s", &s.gpus, &s.wave, &s.reverse, &s.memory, &s.after, &s.unpinnable,
	                    &s.stale, &s.sanitized, s.arch, s.stall, s.fault, s.wrong, s.crash) != 13)
		abort();
	fclose(file);
	*strrchr(s.folder, '/') = 0;
	return s;
}

static const Setup setup = readSetup();

static FILE *openInFolder(const char *name, const char *mode) {
	char path[4200];
	snprintf(path, sizeof path, "%s/%s", setup.folder, name);
	return fopen(path, mode);
}

__attribute__((format(printf, 1, 2))) static void journal(const char *format, ...) {
	FILE *file = openInFolder("journal", "ae");
	if (!file) return;
	va_list values;
	va_start(values, format);
	vfprintf(file, format, values);
	va_end(values);
	fputc('\n', file);
	fclose(file);
}

// slurp returns all that is left in a file, with a zero after it.
static char *slurp(FILE *file, size_t *size) {
	char *content, chunk[4096];
	FILE *out = open_memstream(&content, size);
	while (size_t n = fread(chunk, 1, sizeof chunk, file)) fwrite(chunk, 1, n, out);
	fclose(out);
	return content;
}
