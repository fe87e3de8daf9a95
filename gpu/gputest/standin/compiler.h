// hipRTC, played by g++: the code object is a shared object for the host.
#pragma once
#include <sched.h>

#include "setup.h"

struct Program {
	char *source, *log, *code;
	size_t logSize, codeSize;
};

API const char *hiprtcGetErrorString(int) { return "HIPRTC_ERROR_COMPILATION"; }

API int hiprtcCreateProgram(Program **program, const char *source, const char *, int, const char **, const char **) {
	*program = new Program{strdup(source)};
	return 0;
}

API int hiprtcCompileProgram(Program *program, int count, const char **options) {
	const int failed = 6;
	const char *arch = "";
	for (int i = 0; i < count; i++)
		if (!strncmp(options[i], "--offload-arch=", 15)) arch = options[i] + 15;
	cpu_set_t cpus;
	sched_getaffinity(0, sizeof cpus, &cpus);
	journal("compile %s on %d cores", arch, CPU_COUNT(&cpus));

	// As hipRTC does, it works in TMPDIR. This process does nothing else.
	FILE *source = getenv("TMPDIR") && !chdir(getenv("TMPDIR")) ? fopen("source.cc", "we") : nullptr;
	if (!source) return failed;
	fputs(program->source, source);
	fclose(source);
	setenv("FOLDER", setup.folder, 1);
	unsetenv("LD_PRELOAD");
	char command[600];
	snprintf(command, sizeof command,
	         "g++ -std=c++17 -O1 -ffp-contract=off -fno-math-errno -fno-strict-aliasing -fno-exceptions -fno-gnu-unique -fvisibility=hidden -fPIC "
	         "-shared -nostdinc -nostartfiles -Werror=return-type -DWAVE=%d %s -include \"$FOLDER/kernel.h\" source.cc -o code.so 2>&1",
	         setup.wave, setup.sanitized ? "-g1 -fsanitize=address,undefined -fno-sanitize-recover=all" : "");
	FILE *compiler = popen(command, "re");
	program->log = slurp(compiler, &program->logSize);
	FILE *code = pclose(compiler) ? nullptr : fopen("code.so", "re");
	if (!code) return failed;
	program->code = slurp(code, &program->codeSize);
	return fclose(code);
}

API int hiprtcGetProgramLogSize(Program *program, size_t *size) { return *size = program->logSize, 0; }
API int hiprtcGetProgramLog(Program *program, char *log) { return memcpy(log, program->log, program->logSize), 0; }
API int hiprtcGetCodeSize(Program *program, size_t *size) { return *size = program->codeSize, 0; }
API int hiprtcGetCode(Program *program, char *code) { return memcpy(code, program->code, program->codeSize), 0; }
