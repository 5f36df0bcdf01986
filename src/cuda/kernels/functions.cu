// Functions of one and of two elements. The codes are those of the file format.

struct Function {
    enum Code {
        Identity = -1, Affine, Abs, Neg, Sign, Floor, Ceil, Round, Square, Sqrt, Rsqrt, Reciprocal,
        Exp, Log, Erf, Sin, Cos, Tan, Asin, Acos, Atan, Sinh, Cosh, Tanh, Asinh, Acosh, Atanh, Clamp,
        LeakyRelu, ThresholdedRelu, Elu, Sigmoid, HardSigmoid, Silu, HardSwish, Gelu, GeluTanh,
        Softplus, Softsign, Mish, ScaledTanh,
    } code;
    float alpha, beta;
};

INLINE float clamp(float x, float low, float high) { return x < low ? fminf(low, high) : x > high ? high : x; }
// Unlike fminf and fmaxf, these give NaN if either operand is.
INLINE float smaller(float a, float b) { return b < a || b != b ? b : a; }
INLINE float larger(float a, float b) { return b > a || b != b ? b : a; }
INLINE float sigmoid(float x) { return 1.0f / (1.0f + expf(-x)); }
INLINE float softplus(float x) { return fmaxf(x, 0.0f) + log1pf(expf(-fabsf(x))); }

// The functions that a layer can apply to its own output.
INLINE float activate(Function f, float x) {
    switch (f.code) {
    case Function::Clamp: return clamp(x, f.alpha, f.beta);
    case Function::LeakyRelu: return x < 0.0f ? x * f.alpha : x;
    case Function::Sigmoid: return sigmoid(x);
    case Function::HardSigmoid: return clamp(f.alpha * x + f.beta, 0.0f, 1.0f);
    case Function::Silu: return x * sigmoid(x);
    case Function::HardSwish: return x * clamp(x * (1.0f / 6.0f) + 0.5f, 0.0f, 1.0f);
    case Function::Gelu: return 0.5f * x * (1.0f + erff(x * 0.70710678f));
    case Function::Tanh: return tanhf(x);
    default: return x;
    }
}

// Any function. It is too long to copy into each caller.
__device__ __noinline__ float evaluate(Function f, float x) {
    switch (f.code) {
    case Function::Affine: return f.alpha * x + f.beta;
    case Function::Abs: return fabsf(x);
    case Function::Neg: return -x;
    case Function::Sign: return x > 0.0f ? 1.0f : x < 0.0f ? -1.0f : x;
    case Function::Floor: return floorf(x);
    case Function::Ceil: return ceilf(x);
    case Function::Round: return rintf(x);
    case Function::Square: return x * x;
    case Function::Sqrt: return sqrtf(x);
    case Function::Rsqrt: return 1.0f / sqrtf(x);
    case Function::Reciprocal: return 1.0f / x;
    case Function::Exp: return expf(x);
    case Function::Log: return logf(x);
    case Function::Erf: return erff(x);
    case Function::Sin: return sinf(x);
    case Function::Cos: return cosf(x);
    case Function::Tan: return tanf(x);
    case Function::Asin: return asinf(x);
    case Function::Acos: return acosf(x);
    case Function::Atan: return atanf(x);
    case Function::Sinh: return sinhf(x);
    case Function::Cosh: return coshf(x);
    case Function::Asinh: return asinhf(x);
    case Function::Acosh: return acoshf(x);
    case Function::Atanh: return atanhf(x);
    case Function::ThresholdedRelu: return x > f.alpha ? x : 0.0f;
    case Function::Elu: return f.beta * (x > 0.0f ? x : f.alpha * expm1f(x));
    case Function::GeluTanh: return 0.5f * x * (1.0f + tanhf(0.79788456f * (x + 0.044715f * x * x * x)));
    case Function::Softplus: return softplus(x);
    case Function::Softsign: return x / (1.0f + fabsf(x));
    case Function::Mish: return x * tanhf(softplus(x));
    case Function::ScaledTanh: return f.alpha * tanhf(f.beta * x);
    default: return activate(f, x);
    }
}

enum class Arithmetic { Add, Sub, Mul, Div, FloorDiv, Mod, Fmod, Pow, Min, Max, PRelu, Atan2 };

INLINE float combine(Arithmetic arithmetic, float a, float b) {
    switch (arithmetic) {
    case Arithmetic::Add: return a + b;
    case Arithmetic::Sub: return a - b;
    case Arithmetic::Mul: return a * b;
    case Arithmetic::Div: return a / b;
    case Arithmetic::FloorDiv: return floorf(a / b);
    case Arithmetic::Mod: {
        float rest = fmodf(a, b);
        return rest == 0.0f ? copysignf(0.0f, b) : (rest < 0.0f) != (b < 0.0f) ? rest + b : rest;
    }
    case Arithmetic::Fmod: return fmodf(a, b);
    case Arithmetic::Pow: return powf(a, b);
    case Arithmetic::Min: return smaller(a, b);
    case Arithmetic::Max: return larger(a, b);
    case Arithmetic::PRelu: return a < 0.0f ? a * b : a;
    default: return atan2f(a, b);
    }
}
