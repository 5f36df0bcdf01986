/* Several threads share one model and one GPU, each through a session of its own.
 *
 *   cargo build --release --workspace --features cuda
 *   cc examples/shared_gpu.c -Isrc/capi/include -Ltarget/release -ldunnock -pthread -o shared_gpu
 *   LD_LIBRARY_PATH=target/release ./shared_gpu MODEL.dnk [DEVICE]
 *
 * The model needs one f32 input. Its weights go to the GPU once, and each session has its own arena
 * and stream there. No thread has to set anything up.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "dunnock.h"

enum { THREADS = 4, RUNS = 5 };

struct worker {
    const dnk_model *model;
    uint32_t device;
    float brightness; /* stands for this thread's camera */
    float first_score;
    dnk_error error;
};

static dnk_status infer(struct worker *worker, dnk_session *session) {
    dnk_tensor input;
    dnk_tensor output;
    dnk_status status = dnk_session_input(session, 0, &input, &worker->error);
    if (status != DNK_OK) return status;
    for (size_t i = 0; i < input.size / sizeof(float); i++) ((float *)input.data)[i] = worker->brightness;

    status = dnk_session_run(session, &worker->error);
    if (status == DNK_OK) status = dnk_session_output(session, 0, &output, &worker->error);
    if (status == DNK_OK && output.size >= sizeof(float)) worker->first_score = *(const float *)output.data;
    return status;
}

/* Returns its argument if it fails. */
static void *work(void *argument) {
    struct worker *worker = argument;
    dnk_options options = {.backend = DNK_BACKEND_CUDA, .device = worker->device};
    dnk_session *session;
    dnk_status status = dnk_session_create(worker->model, &options, &session, &worker->error);
    if (status != DNK_OK) return worker;
    for (int run = 0; run < RUNS && status == DNK_OK; run++) status = infer(worker, session);
    dnk_session_free(session, NULL);
    return status == DNK_OK ? NULL : worker;
}

int main(int argc, char **argv) {
    if (argc < 2) {
        fprintf(stderr, "usage: %s MODEL.dnk [DEVICE]\n", argv[0]);
        return 2;
    }
    dnk_model *model;
    dnk_error error;
    if (dnk_model_open(argv[1], &model, &error) != DNK_OK) {
        fprintf(stderr, "%s: %s\n", argv[1], error.message);
        return 1;
    }

    struct worker workers[THREADS];
    pthread_t threads[THREADS];
    uint32_t device = argc > 2 ? (uint32_t)atoi(argv[2]) : 0;
    for (int i = 0; i < THREADS; i++) {
        workers[i] = (struct worker){.model = model, .device = device, .brightness = 0.25f * i};
        if (pthread_create(&threads[i], NULL, work, &workers[i]) != 0) abort();
    }
    int failures = 0;
    for (int i = 0; i < THREADS; i++) {
        void *failed;
        pthread_join(threads[i], &failed);
        failures += failed != NULL;
        if (failed) fprintf(stderr, "thread %d: %s\n", i, workers[i].error.message);
        else printf("thread %d: %g\n", i, workers[i].first_score);
    }
    dnk_model_free(model, NULL);
    return failures > 0;
}
