// The tiled matrix product behind convolution and MatMul.
//
// A block computes TILE x TILE outputs, and each thread 4 x 4 of them. Tiles under 64 leave threads
// over, which form slices that each take a part of the depth. So a late layer, with few pixels and
// many channels, still occupies the whole GPU. Slices are added in a fixed order, so runs repeat exactly.
//
// Each step stages 1024 values of both operands in shared memory, while those of the next step are
// already on their way into registers.

// `Problem` has `rows`, `columns` and `depth`, and reads and writes single elements.
template <int TILE, class Problem> INLINE void multiply(const Problem& problem, unsigned tile) {
    constexpr int DEPTH = 4 * THREADS / TILE, SIDE = TILE / 4, SLICES = THREADS / (SIDE * SIDE);
    // The padding spreads the transposing stores over the banks.
    __shared__ __align__(16) float left[DEPTH][TILE + 4];
    __shared__ __align__(16) float right[DEPTH][TILE];
    __shared__ float partial[SLICES][TILE][TILE];

    const unsigned thread = threadIdx.x, across = divide_up(problem.columns, TILE);
    const unsigned first_row = tile / across * TILE, first_column = tile % across * TILE;

    // Neighbouring threads fetch neighbours in memory: along the depth on the left, and along the
    // columns on the right.
    const unsigned left_k = thread % DEPTH, left_row = thread / DEPTH;
    const unsigned right_k = thread / TILE, right_column = thread % TILE;
    constexpr int ROW_STEP = THREADS / DEPTH, K_STEP = THREADS / TILE;
    typename Problem::Row rows[4];
#pragma unroll
    for (int i = 0; i < 4; i++) rows[i] = problem.row(min(first_row + left_row + i * ROW_STEP, problem.rows - 1));
    const unsigned column = min(first_column + right_column, problem.columns - 1);

    float next_left[4], next_right[4];
    auto fetch = [&](unsigned start) {
#pragma unroll
        for (int i = 0; i < 4; i++) {
            unsigned k = start + right_k + i * K_STEP;
            next_left[i] = start + left_k < problem.depth ? problem.left(rows[i], start + left_k) : 0.0f;
            next_right[i] = k < problem.depth ? problem.right(k, column) : 0.0f;
        }
    };

    const unsigned slice = thread / (SIDE * SIDE), y = thread / SIDE % SIDE * 4, x = thread % SIDE * 4;
    float sums[4][4] = {};
    fetch(0);
    for (unsigned start = 0; start < problem.depth; start += DEPTH) {
#pragma unroll
        for (int i = 0; i < 4; i++) {
            left[left_k][left_row + i * ROW_STEP] = next_left[i];
            right[right_k + i * K_STEP][right_column] = next_right[i];
        }
        __syncthreads();
        fetch(start + DEPTH);
#pragma unroll
        for (int step = 0; step < DEPTH / SLICES; step++) {
            const unsigned k = step * SLICES + slice;
#pragma unroll
            for (int i = 0; i < 16; i++) sums[i / 4][i % 4] += left[k][y + i / 4] * right[k][x + i % 4];
        }
        __syncthreads();
    }

#pragma unroll
    for (int i = 0; i < 16; i++) partial[slice][y + i / 4][x + i % 4] = sums[i / 4][i % 4];
    __syncthreads();
#pragma unroll 1
    for (unsigned row = thread / TILE; row < TILE; row += THREADS / TILE) {
        if (first_row + row >= problem.rows || first_column + right_column >= problem.columns) break;
        float sum = 0.0f;
#pragma unroll
        for (int part = 0; part < SLICES; part++) sum += partial[part][row][right_column];
        problem.store(first_row + row, column, sum);
    }
}

// Divides the grid among equal problems: the groups of a convolution, or the matrices of a batch.
struct Share {
    unsigned problem, tile;

    static INLINE Share of(unsigned side, unsigned rows, unsigned columns) {
        unsigned tiles = divide_up(rows, side) * divide_up(columns, side);
        return {blockIdx.x / tiles, blockIdx.x % tiles};
    }
};

struct MatMul {
    // Finds each matrix of `a`, `b` and the output.
    Walk<3> batch;
    unsigned rows, columns, depth, b_depth_step, b_column_step;
};

struct MatMulProblem {
    using Row = unsigned;
    const float *__restrict__ a, *__restrict__ b;
    float* __restrict__ output;
    unsigned rows, columns, depth, b_depth_step, b_column_step;

    INLINE Row row(unsigned index) const { return index * depth; }
    INLINE float left(Row row, unsigned k) const { return a[row + k]; }
    INLINE float right(unsigned k, unsigned column) const { return b[k * b_depth_step + column * b_column_step]; }
    INLINE void store(unsigned row, unsigned column, float sum) const { output[row * columns + column] = sum; }
};

KERNEL(THREADS) cuda_matmul(const float* a, const float* b, float* output, MatMul layer) {
    Share share = Share::of(32, layer.rows, layer.columns);
    int at[3];
    layer.batch.locate(share.problem, at);
    MatMulProblem problem = {
        a + at[0], b + at[1], output + at[2], layer.rows, layer.columns, layer.depth, layer.b_depth_step, layer.b_column_step,
    };
    multiply<32>(problem, share.tile);
}
