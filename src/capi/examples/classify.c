/* Prints the best class of a picture.
 *
 *   cc classify.c $(pkg-config --cflags --libs dunnock) -o classify
 *   ./classify MODEL.dnk PICTURE.ppm
 */
#include <dunnock.h>
#include <stdio.h>
#include <stdlib.h>

static dnk_error error;

static void check(dnk_status status) {
    if (status != DNK_OK) {
        fprintf(stderr, "%s: %s\n", dnk_status_string(status), error.message);
        exit(1);
    }
}

/* Stands in for a camera. It returns the pixels, which the frame points to. */
static void *read_ppm(const char *path, dnk_frame *frame) {
    FILE *file = fopen(path, "rb");
    void *pixels = NULL;
    if (file && fscanf(file, "P6 %4zu %4zu 255%*c", &frame->width, &frame->height) == 2) {
        size_t size = 3 * frame->width * frame->height;
        pixels = malloc(size);
        frame->format = DNK_PIXELS_RGB;
        frame->planes[0].data = pixels;
        frame->planes[0].size = pixels ? fread(pixels, 1, size, file) : 0;
    }
    if (file) fclose(file);
    return pixels;
}

int main(int argc, char **argv) {
    dnk_frame frame = {0};
    void *pixels = argc == 3 ? read_ppm(argv[2], &frame) : NULL;
    if (!pixels) {
        fprintf(stderr, "usage: classify MODEL.dnk PICTURE.ppm (binary, with no comments)\n");
        return 2;
    }

    dnk_model *model;
    dnk_session *session;
    dnk_tensor output;
    check(dnk_model_open(argv[1], &model, &error));
    check(dnk_session_create(model, NULL, &session, &error));
    check(dnk_session_set_frame(session, 0, &frame, &error));
    check(dnk_session_run(session, &error));
    check(dnk_session_output(session, 0, &output, &error));
    if (output.type != DNK_F32 || output.size == 0) {
        fprintf(stderr, "the model's first output holds no scores\n");
        return 1;
    }

    const float *scores = output.data;
    size_t best = 0;
    for (size_t index = 1; index < output.size / sizeof *scores; index++) {
        if (scores[index] > scores[best]) best = index;
    }
    dnk_string label = {"(no label)", 10};
    dnk_model_label(model, best, &label, NULL);
    printf("%zu %.*s %g\n", best, (int)label.size, label.data, scores[best]);

    check(dnk_session_free(session, &error));
    check(dnk_model_free(model, &error));
    free(pixels);
    return 0;
}
