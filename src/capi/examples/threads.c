/* Eight threads share one model's weights, each with a session of its own, and every run gives
 * what one thread alone gives, bit for bit. The model takes one float input and has no state.
 *
 *   cc threads.c $(pkg-config --cflags --libs dunnock) -pthread -o threads
 *   ./threads MODEL.dnk
 */
#include <dunnock.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { THREADS = 8, RUNS = 200, SAMPLES = 5 };

static dnk_model *model;
static void *expected[SAMPLES];

static void check(dnk_status status, const dnk_error *error) {
    if (status != DNK_OK) {
        fprintf(stderr, "%s: %s\n", dnk_status_string(status), error->message);
        exit(1);
    }
}

/* Runs on the made-up input with this number. */
static dnk_tensor infer(dnk_session *session, size_t sample) {
    dnk_error error;
    dnk_tensor input, output;
    check(dnk_session_input(session, 0, &input, &error), &error);
    float *values = input.data;
    for (size_t index = 0; index < input.size / sizeof *values; index++) {
        values[index] = (float)((index * 37 + sample * 11) % 101) / 101;
    }
    check(dnk_session_run(session, &error), &error);
    check(dnk_session_output(session, 0, &output, &error), &error);
    return output;
}

struct worker {
    pthread_t thread;
    size_t number, differences;
};

static void *work(void *argument) {
    struct worker *worker = argument;
    dnk_error error;
    dnk_session *session;
    check(dnk_session_create(model, NULL, &session, &error), &error);
    for (size_t run = 0; run < RUNS; run++) {
        size_t sample = (worker->number + run) % SAMPLES;
        dnk_tensor output = infer(session, sample);
        worker->differences += memcmp(output.data, expected[sample], output.size) != 0;
    }
    check(dnk_session_free(session, &error), &error);
    return NULL;
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fprintf(stderr, "usage: threads MODEL.dnk\n");
        return 2;
    }
    dnk_error error;
    dnk_session *alone;
    check(dnk_model_open(argv[1], &model, &error), &error);
    check(dnk_session_create(model, NULL, &alone, &error), &error);
    for (size_t sample = 0; sample < SAMPLES; sample++) {
        dnk_tensor output = infer(alone, sample);
        if (!(expected[sample] = malloc(output.size))) return 1;
        memcpy(expected[sample], output.data, output.size);
    }
    check(dnk_session_free(alone, &error), &error);

    struct worker workers[THREADS] = {0};
    size_t differences = 0, arena;
    for (size_t number = 0; number < THREADS; number++) {
        workers[number].number = number;
        if (pthread_create(&workers[number].thread, NULL, work, &workers[number])) return 1;
    }
    for (size_t number = 0; number < THREADS; number++) {
        pthread_join(workers[number].thread, NULL);
        differences += workers[number].differences;
    }
    check(dnk_model_arena_size(model, 1, &arena, &error), &error);
    printf("%d threads x %d runs, %zu bytes each: %zu differ\n", THREADS, RUNS, arena, differences);

    check(dnk_model_free(model, &error), &error);
    for (size_t sample = 0; sample < SAMPLES; sample++) free(expected[sample]);
    return differences != 0;
}
