// One thread for each element, of tensors with any strides.

// Transposes, slices, broadcasts and joins. With no `x` it writes zeros.
KERNEL(THREADS) cuda_copy(const float* x, float* output, Walk<2> walk) {
    if (thread_index() >= walk.count) return;
    int at[2];
    walk.locate(thread_index(), at);
    output[at[1]] = x ? x[at[0]] : 0.0f;
}

struct Unary {
    Walk<2> walk;
    Function function;
};

KERNEL(THREADS) cuda_unary(const float* x, float* output, Unary layer) {
    if (thread_index() >= layer.walk.count) return;
    int at[2];
    layer.walk.locate(thread_index(), at);
    output[at[1]] = evaluate(layer.function, x[at[0]]);
}

struct Binary {
    Walk<3> walk;
    Arithmetic arithmetic;
    Function activation;
};

KERNEL(THREADS) cuda_binary(const float* a, const float* b, float* output, Binary layer) {
    if (thread_index() >= layer.walk.count) return;
    int at[3];
    layer.walk.locate(thread_index(), at);
    output[at[2]] = activate(layer.activation, combine(layer.arithmetic, a[at[0]], b[at[1]]));
}

struct ScaleShift {
    Walk<4> walk;
    Function activation;
};

KERNEL(THREADS) cuda_scale_shift(const float* x, const float* scale, const float* shift, float* output, ScaleShift layer) {
    if (thread_index() >= layer.walk.count) return;
    int at[4];
    layer.walk.locate(thread_index(), at);
    output[at[3]] = activate(layer.activation, x[at[0]] * scale[at[1]] + shift[at[2]]);
}
