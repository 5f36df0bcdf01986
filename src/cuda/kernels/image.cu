// Pooling and resizing, with one thread for each output.

struct Pool {
    Images input, output;
    enum Kind { Max, Average, AverageWithPadding } kind;
    Window window;
    unsigned pad_end[2];

    // Whether a tap lies in the padded image.
    INLINE bool counts(int axis, unsigned source, unsigned size) const { return int(source) < int(size + pad_end[axis]); }
};

KERNEL(THREADS) cuda_pool(const float* __restrict__ x, float* __restrict__ output, Pool layer) {
    unsigned index = thread_index() / layer.output.channels, channel = thread_index() % layer.output.channels;
    if (index >= layer.output.pixels()) return;
    const Pixel pixel = Pixel::of(layer.output, index);
    float largest = -infinity(), sum = 0.0f;
    unsigned inside = 0, padded = 0;
    for (unsigned i = 0; i < layer.window.kernel[0]; i++) {
        for (unsigned j = 0; j < layer.window.kernel[1]; j++) {
            unsigned row = layer.window.source(0, pixel.y, i), column = layer.window.source(1, pixel.x, j);
            padded += layer.counts(0, row, layer.input.height) && layer.counts(1, column, layer.input.width);
            if (row >= layer.input.height || column >= layer.input.width) continue;
            float value = x[layer.input.at(pixel.image, row, column) + channel];
            largest = larger(largest, value);
            sum += value;
            inside++;
        }
    }
    float mean = sum / max(layer.kind == Pool::Average ? inside : padded, 1u);
    output[index * layer.output.stride + channel] = layer.kind == Pool::Max ? largest : mean;
}

// Where the outputs lie in the input, along one axis.
struct Ruler {
    double first, step;

    INLINE double position(unsigned index) const {
        // Rounding in the step must not move a position that is whole, or half way, across the line.
        double exact = first + step * index, nearest = rint(exact * 2.0) * 0.5;
        return fabs(exact - nearest) < 1e-7 * (1.0 + fabs(nearest)) ? nearest : exact;
    }
};

struct Resize {
    Ruler down, across;
    Images input, output;
    enum Rounding { HalfDown, HalfUp, Floor, Ceil } rounding;

    INLINE double round(double at) const {
        return rounding == HalfDown ? ceil(at - 0.5) : rounding == HalfUp ? floor(at + 0.5) : rounding == Floor ? floor(at) : ceil(at);
    }

    // The input pixel nearest to whole coordinates, whatever they are.
    INLINE unsigned at(unsigned image, double y, double x) const {
        return input.at(image, unsigned(fmin(fmax(y, 0.0), input.height - 1.0)), unsigned(fmin(fmax(x, 0.0), input.width - 1.0)));
    }
};

template <bool LINEAR> INLINE void resize(const float* __restrict__ input, float* __restrict__ output, const Resize& layer) {
    unsigned index = thread_index() / layer.output.channels, channel = thread_index() % layer.output.channels;
    if (index >= layer.output.pixels()) return;
    const Pixel pixel = Pixel::of(layer.output, index);
    const double y = layer.down.position(pixel.y), x = layer.across.position(pixel.x), top = floor(y), left = floor(x);
    auto read = [&](double row, double column) { return input[layer.at(pixel.image, row, column) + channel]; };
    auto blend = [](float a, float b, float share) { return a * (1.0f - share) + b * share; };
    auto column = [&](double at) { return blend(read(top, at), read(top + 1.0, at), float(y - top)); };
    output[index * layer.output.stride + channel] =
        LINEAR ? blend(column(left), column(left + 1.0), float(x - left)) : read(layer.round(y), layer.round(x));
}

KERNEL(THREADS) cuda_resize_nearest(const float* x, float* output, Resize layer) { resize<false>(x, output, layer); }
KERNEL(THREADS) cuda_resize_linear(const float* x, float* output, Resize layer) { resize<true>(x, output, layer); }
