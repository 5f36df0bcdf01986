// Reductions, softmax and normalisation along the middle axis of `[outer, length, inner]`.
//
// A team of threads shares each line. Each thread writes only elements that it alone reads, so the
// output may be the input.

struct Lines {
    // `team` is a power of two, up to THREADS.
    unsigned count, length, inner, team;
};

// One thread's part in one line.
struct Member {
    unsigned line, rank, start, inner, length, team;
    // The threads from one member of the team to the next.
    unsigned spacing;

    INLINE explicit Member(const Lines& lines) : inner(lines.inner), team(lines.team) {
        // Neighbouring threads must read neighbours in memory.
        const unsigned teams = THREADS / team;
        spacing = inner == 1 ? 1 : teams;
        rank = threadIdx.x / spacing % team;
        line = blockIdx.x * teams + (inner == 1 ? threadIdx.x / team : threadIdx.x % teams);
        // A thread with no line still has to reach the barriers.
        length = line < lines.count ? lines.length : 0;
        start = line / inner * length * inner + line % inner;
    }

    template <class Visit> INLINE void for_each(Visit visit) const {
        for (unsigned index = rank; index < length; index += team) visit(start + index * inner, index);
    }

    // Joins `read` of each element of the line. The whole block must call it together.
    template <class Read, class Join> INLINE float fold(float total, Read read, Join join) const {
        __shared__ float totals[THREADS];
        for_each([&](unsigned at, unsigned) { total = join(total, read(at)); });
        // Other threads may still be reading the result of an earlier call.
        __syncthreads();
        totals[threadIdx.x] = total;
        __syncthreads();
        for (unsigned half = team / 2; half > 0; half /= 2) {
            if (rank < half) totals[threadIdx.x] = join(totals[threadIdx.x], totals[threadIdx.x + half * spacing]);
            __syncthreads();
        }
        return totals[threadIdx.x - rank * spacing];
    }

    template <class Read> INLINE float sum(Read read) const {
        return fold(0.0f, read, [](float a, float b) { return a + b; });
    }
};

struct Reduce {
    Lines lines;
    enum Kind { Sum, Mean, Max, Min, Product } kind;
};

KERNEL(THREADS) cuda_reduce(const float* x, float* output, Reduce layer) {
    const Member member(layer.lines);
    const Reduce::Kind kind = layer.kind;
    float identity = kind == Reduce::Max ? -infinity() : kind == Reduce::Min ? infinity() : kind == Reduce::Product ? 1.0f : 0.0f;
    float total = member.fold(identity, [&](unsigned at) { return x[at]; }, [&](float a, float b) {
        return kind == Reduce::Max ? larger(a, b) : kind == Reduce::Min ? smaller(a, b) : kind == Reduce::Product ? a * b : a + b;
    });
    if (member.rank > 0 || member.line >= layer.lines.count) return;
    output[member.line] = kind == Reduce::Mean ? total / layer.lines.length : total;
}

struct Softmax {
    Lines lines;
    unsigned log;
};

KERNEL(THREADS) cuda_softmax(const float* x, float* output, Softmax layer) {
    const Member member(layer.lines);
    float largest = member.fold(-infinity(), [&](unsigned at) { return x[at]; }, [](float a, float b) { return fmaxf(a, b); });
    float sum = member.sum([&](unsigned at) { return expf(x[at] - largest); });
    member.for_each([&](unsigned at, unsigned) {
        output[at] = layer.log ? x[at] - largest - logf(sum) : expf(x[at] - largest) / sum;
    });
}

struct Normalize {
    Lines lines;
    float epsilon;
    unsigned rms;
};

KERNEL(THREADS) cuda_normalize(const float* x, const float* scale, const float* bias, float* output, Normalize layer) {
    const Member member(layer.lines);
    float mean = layer.rms ? 0.0f : member.sum([&](unsigned at) { return x[at]; }) / layer.lines.length;
    float variance = member.sum([&](unsigned at) { return (x[at] - mean) * (x[at] - mean); }) / layer.lines.length;
    float factor = 1.0f / sqrtf(variance + layer.epsilon);
    member.for_each([&](unsigned at, unsigned index) {
        output[at] = (x[at] - mean) * factor * (scale ? scale[index] : 1.0f) + (bias ? bias[index] : 0.0f);
    });
}
