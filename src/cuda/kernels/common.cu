// What all kernels share. The files of this folder are joined into one program, this one first.
//
// A kernel takes its tensors as pointers, and all else as one struct of 32-bit words, which the host
// writes in the order of the fields. Grids have one axis. A tensor has under 2^28 elements, so
// indices are 32 bits wide. Pointers are `__restrict__` only where a layer cannot work in place.

#define KERNEL(threads) extern "C" __global__ void __launch_bounds__(threads)
#define INLINE __device__ __forceinline__

constexpr int THREADS = 256;
constexpr int MAX_RANK = 8;

INLINE float infinity() { return __int_as_float(0x7f800000); }
INLINE unsigned thread_index() { return blockIdx.x * THREADS + threadIdx.x; }
INLINE unsigned divide_up(unsigned a, unsigned b) { return (a + b - 1) / b; }

// The index space that `VIEWS` tensors share, innermost axis first.
template <int VIEWS> struct Walk {
    unsigned count, rank;
    struct {
        unsigned size;
        int steps[VIEWS];
    } axes[MAX_RANK];

    // Finds element `index` in each tensor.
    INLINE void locate(unsigned index, int (&at)[VIEWS]) const {
#pragma unroll
        for (int view = 0; view < VIEWS; view++) at[view] = 0;
#pragma unroll
        for (unsigned axis = 0; axis < MAX_RANK; axis++) {
            if (axis >= rank) break;
            unsigned outer = axis + 1 == rank ? 0 : index / axes[axis].size;
            int position = index - outer * axes[axis].size;
#pragma unroll
            for (int view = 0; view < VIEWS; view++) at[view] += position * axes[axis].steps[view];
            index = outer;
        }
    }
};

// Channels-last images, `stride` elements from one pixel to the next.
struct Images {
    unsigned count, height, width, channels, stride;

    INLINE unsigned pixels() const { return count * height * width; }
    INLINE unsigned at(unsigned image, unsigned y, unsigned x) const {
        return ((image * height + y) * width + x) * stride;
    }
};

struct Pixel {
    unsigned image, y, x;

    static INLINE Pixel of(const Images& images, unsigned index) {
        unsigned row = index / images.width;
        return {row / images.height, row % images.height, index % images.width};
    }
};

// Each pair is vertical, then horizontal.
struct Window {
    unsigned kernel[2], stride[2], dilation[2], pad[2];

    // The input coordinate that a tap reads. One before the image wraps around, to lie after it.
    INLINE unsigned source(int axis, unsigned output, unsigned tap) const {
        return output * stride[axis] + tap * dilation[axis] - pad[axis];
    }

    // The same for a transposed convolution, where most taps fall between the inputs.
    INLINE unsigned transposed_source(int axis, unsigned output, unsigned tap) const {
        unsigned spread = output + pad[axis] - tap * dilation[axis];
        return int(spread) >= 0 && spread % stride[axis] == 0 ? spread / stride[axis] : ~0u;
    }
};
