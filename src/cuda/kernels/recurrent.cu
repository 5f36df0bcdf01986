// LSTM, GRU and Elman cells, whose input is already projected.
//
// One block walks a whole sequence, so a layer is one launch however long that is. Each thread owns
// one hidden unit, and the units meet in shared memory. Weights are laid out as for a convolution.

constexpr int MAX_HIDDEN = 1024;

struct Sequences {
    unsigned steps, batch, hidden, reverse;
    float clip;

    INLINE unsigned state_index() const { return blockIdx.x * hidden + threadIdx.x; }
    INLINE float initial(const float* state) const { return state ? state[state_index()] : 0.0f; }
    INLINE float gate(Function function, float x) const { return evaluate(function, clip > 0.0f ? clamp(x, -clip, clip) : x); }

    // This unit's element of `vector * weights` for each gate. The whole block must call it together.
    template <int GATES> INLINE void product(float value, const float* __restrict__ weights, float (&sums)[GATES]) const {
        __shared__ float vector[MAX_HIDDEN];
        __syncthreads();
        vector[threadIdx.x] = value;
        __syncthreads();
#pragma unroll
        for (int gate = 0; gate < GATES; gate++) sums[gate] = weights[gate * hidden + threadIdx.x];
#pragma unroll 8
        for (unsigned k = 0; k < hidden; k++) {
#pragma unroll
            for (int gate = 0; gate < GATES; gate++) sums[gate] += vector[k] * weights[((1 + k) * GATES + gate) * hidden + threadIdx.x];
        }
    }

    // `step` takes this unit's first element of `x` and its `h`, and gives the next `h`.
    template <class Step>
    INLINE void walk(const float* x, unsigned gates, const int* lengths, const float* first_h, float* all, float* last_h, Step step) const {
        const int length = lengths ? lengths[blockIdx.x] : int(steps);
        float h = initial(first_h);
        for (unsigned done = 0; done < steps; done++) {
            const unsigned time = reverse ? steps - 1 - done : done, row = time * batch + blockIdx.x;
            if (int(time) < length) h = step(x + row * gates * hidden + threadIdx.x, h);
            all[row * hidden + threadIdx.x] = int(time) < length ? h : 0.0f;
        }
        last_h[state_index()] = h;
    }
};

struct Lstm {
    Sequences sequences;
    Function gate, candidate, state;
    float cell_clip;
};

KERNEL(MAX_HIDDEN)
cuda_lstm(const float* x, const float* weights, const int* lengths, const float* first_h, const float* first_c,
          const float* peepholes, float* all, float* last_h, float* last_c, Lstm layer) {
    const Sequences& s = layer.sequences;
    auto peephole = [&](unsigned gate) { return peepholes ? peepholes[gate * s.hidden + threadIdx.x] : 0.0f; };
    float c = s.initial(first_c);
    s.walk(x, 4, lengths, first_h, all, last_h, [&](const float* projected, float h) {
        float sums[4];
        s.product(h, weights, sums);
        float input = s.gate(layer.gate, projected[0] + sums[0] + peephole(0) * c);
        float forget = s.gate(layer.gate, projected[s.hidden] + sums[1] + peephole(1) * c);
        c = forget * c + input * s.gate(layer.candidate, projected[2 * s.hidden] + sums[2]);
        if (layer.cell_clip > 0) c = clamp(c, -layer.cell_clip, layer.cell_clip);
        return s.gate(layer.gate, projected[3 * s.hidden] + sums[3] + peephole(2) * c) * evaluate(layer.state, c);
    });
    last_c[s.state_index()] = c;
}

struct Gru {
    Sequences sequences;
    Function gate, candidate;
    unsigned linear_before_reset, update_takes_candidate;
};

KERNEL(MAX_HIDDEN)
cuda_gru(const float* x, const float* gate_weights, const float* candidate_weights, const int* lengths, const float* first_h,
         const float* bias, float* all, float* last_h, Gru layer) {
    const Sequences& s = layer.sequences;
    s.walk(x, 3, lengths, first_h, all, last_h, [&](const float* projected, float h) {
        float gates[2], sum[1];
        s.product(h, gate_weights, gates);
        float update = s.gate(layer.gate, projected[0] + gates[0]);
        float reset = s.gate(layer.gate, projected[s.hidden] + gates[1]);
        s.product(layer.linear_before_reset ? h : reset * h, candidate_weights, sum);
        float recurrent = (sum[0] + (bias ? bias[threadIdx.x] : 0.0f)) * (layer.linear_before_reset ? reset : 1.0f);
        float candidate = s.gate(layer.candidate, projected[2 * s.hidden] + recurrent);
        return h + (layer.update_takes_candidate ? update : 1.0f - update) * (candidate - h);
    });
}

struct Rnn {
    Sequences sequences;
    Function activation;
};

KERNEL(MAX_HIDDEN)
cuda_rnn(const float* x, const float* weights, const int* lengths, const float* first_h, float* all, float* last_h, Rnn layer) {
    const Sequences& s = layer.sequences;
    s.walk(x, 1, lengths, first_h, all, last_h, [&](const float* projected, float h) {
        float sum[1];
        s.product(h, weights, sum);
        return s.gate(layer.activation, projected[0] + sum[0]);
    });
}
