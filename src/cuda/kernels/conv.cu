// Convolution of every kind: `activation(sum + bias + residual)`.
//
// Weights are `[1 + taps * inputs of a group][all outputs]`, the first row being the bias.

struct Conv {
    Images input, output;
    Window window;
    unsigned group_inputs, group_outputs, transposed, residual_stride, residual_channels;
    Function activation;

    INLINE unsigned source(int axis, unsigned position, unsigned tap) const {
        return transposed ? window.transposed_source(axis, position, tap) : window.source(axis, position, tap);
    }
};

#define CONV_PARAMETERS                                                                            \
    const float *__restrict__ x, const float *__restrict__ weights, const float *__restrict__ residual, \
        float *__restrict__ output, Conv layer

struct ConvOperands {
    const float *__restrict__ x, *__restrict__ weights, *__restrict__ residual;
    float* __restrict__ output;
    const Conv& layer;

    INLINE float weight(unsigned k, unsigned channel) const { return weights[(1 + k) * layer.output.channels + channel]; }

    INLINE void finish(unsigned pixel, unsigned channel, float sum) const {
        sum += weights[channel];
        if (channel < layer.residual_channels) sum += residual[pixel * layer.residual_stride + channel];
        output[pixel * layer.output.stride + channel] = activate(layer.activation, sum);
    }
};

// One group as a matrix product, whose rows are the output pixels. No patch is ever copied out.
template <bool POINTWISE> struct ConvProblem {
    using Row = Pixel;
    ConvOperands operands;
    unsigned group, rows, columns, depth;

    INLINE Row row(unsigned index) const { return POINTWISE ? Pixel{0, 0, index} : Pixel::of(operands.layer.output, index); }

    INLINE float left(Row pixel, unsigned k) const {
        const Conv& layer = operands.layer;
        const float* inputs = operands.x + group * layer.group_inputs;
        if (POINTWISE) return inputs[pixel.x * layer.input.stride + k];
        unsigned tap = k / layer.group_inputs;
        unsigned y = layer.source(0, pixel.y, tap / layer.window.kernel[1]);
        unsigned x = layer.source(1, pixel.x, tap % layer.window.kernel[1]);
        if (y >= layer.input.height || x >= layer.input.width) return 0.0f;
        return inputs[layer.input.at(pixel.image, y, x) + k % layer.group_inputs];
    }

    INLINE float right(unsigned k, unsigned column) const { return operands.weight(k, group * columns + column); }
    INLINE void store(unsigned row, unsigned column, float sum) const { operands.finish(row, group * columns + column, sum); }
};

template <int TILE, bool POINTWISE> INLINE void convolve(const ConvOperands& operands) {
    const Conv& layer = operands.layer;
    unsigned rows = layer.output.pixels(), depth = layer.window.kernel[0] * layer.window.kernel[1] * layer.group_inputs;
    Share share = Share::of(TILE, rows, layer.group_outputs);
    multiply<TILE>(ConvProblem<POINTWISE>{operands, share.problem, rows, layer.group_outputs, depth}, share.tile);
}

KERNEL(THREADS) cuda_conv_64x64(CONV_PARAMETERS) { convolve<64, false>({x, weights, residual, output, layer}); }
KERNEL(THREADS) cuda_conv_32x32(CONV_PARAMETERS) { convolve<32, false>({x, weights, residual, output, layer}); }
KERNEL(THREADS) cuda_conv_16x16(CONV_PARAMETERS) { convolve<16, false>({x, weights, residual, output, layer}); }
KERNEL(THREADS) cuda_pointwise_64x64(CONV_PARAMETERS) { convolve<64, true>({x, weights, residual, output, layer}); }
KERNEL(THREADS) cuda_pointwise_32x32(CONV_PARAMETERS) { convolve<32, true>({x, weights, residual, output, layer}); }
KERNEL(THREADS) cuda_pointwise_16x16(CONV_PARAMETERS) { convolve<16, true>({x, weights, residual, output, layer}); }

// One thread for each output, for groups that are too narrow to fill a tile. With a known `SIDE`
// the loops unroll, and all the loads are in flight at once.
template <int SIDE, bool DEPTHWISE> INLINE void convolve_narrow(const ConvOperands& operands) {
    const Conv& layer = operands.layer;
    unsigned index = thread_index() / layer.output.channels, channel = thread_index() % layer.output.channels;
    if (index >= layer.output.pixels()) return;
    const Pixel pixel = Pixel::of(layer.output, index);
    const unsigned down = SIDE ? SIDE : layer.window.kernel[0], across = SIDE ? SIDE : layer.window.kernel[1];
    const unsigned depth = DEPTHWISE ? 1 : layer.group_inputs;
    const float* inputs = operands.x + (DEPTHWISE ? channel : channel / layer.group_outputs * depth);
    float sum = 0.0f;
#pragma unroll
    for (unsigned i = 0; i < down; i++) {
#pragma unroll
        for (unsigned j = 0; j < across; j++) {
            unsigned y = DEPTHWISE ? layer.window.source(0, pixel.y, i) : layer.source(0, pixel.y, i);
            unsigned x = DEPTHWISE ? layer.window.source(1, pixel.x, j) : layer.source(1, pixel.x, j);
            bool inside = y < layer.input.height && x < layer.input.width;
            for (unsigned k = 0; k < depth; k++) {
                float value = inside ? inputs[layer.input.at(pixel.image, y, x) + k] : 0.0f;
                sum += value * operands.weight((i * across + j) * depth + k, channel);
            }
        }
    }
    operands.finish(index, channel, sum);
}

KERNEL(THREADS) cuda_depthwise_3x3(CONV_PARAMETERS) { convolve_narrow<3, true>({x, weights, residual, output, layer}); }
KERNEL(THREADS) cuda_depthwise_5x5(CONV_PARAMETERS) { convolve_narrow<5, true>({x, weights, residual, output, layer}); }
KERNEL(THREADS) cuda_conv_grouped(CONV_PARAMETERS) { convolve_narrow<0, false>({x, weights, residual, output, layer}); }

// A product with so few rows that only reading the weights counts. A block takes eight outputs of
// one row, which are a memory sector wide, and divides the depth among its threads.
KERNEL(THREADS) cuda_fully_connected(CONV_PARAMETERS) {
    constexpr unsigned COLUMNS = 8, SLICES = THREADS / COLUMNS;
    __shared__ float partial[SLICES][COLUMNS];
    const ConvOperands operands = {x, weights, residual, output, layer};
    const unsigned across = divide_up(layer.output.channels, COLUMNS), row = blockIdx.x / across;
    const unsigned lane = threadIdx.x % COLUMNS, slice = threadIdx.x / COLUMNS;
    const unsigned channel = blockIdx.x % across * COLUMNS + lane;
    const unsigned depth = channel < layer.output.channels ? layer.input.channels : 0;
    float sum = 0.0f;
#pragma unroll 8
    for (unsigned k = slice; k < depth; k += SLICES) sum += x[row * layer.input.stride + k] * operands.weight(k, channel);
    partial[slice][lane] = sum;
    __syncthreads();
    if (slice > 0 || depth == 0) return;
    for (unsigned part = 1; part < SLICES; part++) sum += partial[part][lane];
    operands.finish(row, channel, sum);
}
