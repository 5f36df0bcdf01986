/* Firmware with no operating system, C library or allocator. It runs a model from its own image on
 * a camera frame, first in a static arena and then in a buddy heap, and checks the answers. */
#include <dunnock.h>

extern const uint8_t model[], model_end[], pixels[], pixels_end[];
extern const float expected[], expected_end[];

static _Alignas(64) uint8_t memory[1 << 20];
static dnk_model_storage model_storage;
static dnk_session_storage session_storage;
static dnk_error error;

/* Semihosting: the emulator or a debugger does the printing and the stopping. */
static void host(uintptr_t operation, uintptr_t argument) {
    register uintptr_t r0 __asm__("r0") = operation, r1 __asm__("r1") = argument;
    __asm__ volatile("svc 0x123456" : "+r"(r0) : "r"(r1) : "memory", "lr");
}

static _Noreturn void finish(int passed, const char *message) {
    host(0x04, (uintptr_t)message);
    host(0x04, (uintptr_t) "\n");
    for (;;) host(0x18, passed ? 0x20026 : 0x20023);
}

_Noreturn void fault(void) { finish(0, "processor exception"); }

_Noreturn void dnk_panic(const char *file, size_t file_size, uint32_t line) {
    (void)line;
    while (file_size--) host(0x03, (uintptr_t)file++);
    finish(0, ": a bug in Dunnock");
}

static void check(dnk_status status) {
    if (status != DNK_OK) finish(0, error.message);
}

static void infer(const dnk_model *network, const dnk_options *options) {
    static dnk_frame frame = {.format = DNK_PIXELS_RGB, .width = 32, .height = 32};
    frame.planes[0].data = pixels;
    frame.planes[0].size = (size_t)(pixels_end - pixels);

    dnk_session *session;
    dnk_tensor output;
    check(dnk_session_create(network, options, &session, &error));
    check(dnk_session_set_frame(session, 0, &frame, &error));
    check(dnk_session_run(session, &error));
    check(dnk_session_output(session, 0, &output, &error));

    const float *scores = output.data;
    size_t count = (size_t)(expected_end - expected);
    if (output.size != count * sizeof *scores) finish(0, "wrong size");
    for (size_t index = 0; index < count; index++) {
        if (!(__builtin_fabsf(scores[index] - expected[index]) < 1e-5f)) finish(0, "wrong answer");
    }
    check(dnk_session_free(session, &error));
}

_Noreturn void boot(void) {
    dnk_model *network;
    size_t size = (size_t)(model_end - model);
    check(dnk_model_from_memory(model, size, &model_storage, &network, &error));

    static dnk_options in_arena = {
        .backend = DNK_BACKEND_NEON,
        .arena = memory,
        .arena_size = sizeof memory,
        .storage = &session_storage,
    };
    infer(network, &in_arena);

    dnk_heap *heap;
    static dnk_options in_heap = {.backend = DNK_BACKEND_NEON};
    check(dnk_heap_create(memory, sizeof memory, &heap, &error));
    in_heap.heap = heap;
    infer(network, &in_heap);
    check(dnk_heap_free(heap, &error));

    finish(1, "right answers on NEON, in an arena and in a heap");
}
