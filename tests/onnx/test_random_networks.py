"""Seeded random convolutional networks against ONNX Runtime."""

import numpy as np
import pytest
from conftest import assert_matches
from networks import Network, reference, save

CHANNELS = [1, 2, 3, 5, 7, 8, 12, 16, 17, 24, 33]


class RandomNetwork:
    """Grows a network one block at a time. Every block accepts an image of a single pixel."""

    def __init__(self, seed):
        self.net = Network(seed=seed)
        self.channels = self.input_channels = self.pick(CHANNELS[:6])
        self.x = self.net.input(["batch", self.channels, "height", "width"])
        blocks = [self.dense, self.dense, self.grouped, self.depthwise, self.inverted_residual]
        blocks += [self.narrow_groups]
        blocks += [self.pool, self.batch_norm, self.activation, self.squeeze_and_excite]
        blocks += [self.branches, self.shuffle, self.upsample, self.pad, self.channel_softmax]
        taps = []
        for _ in range(self.pick(range(4, 10))):
            self.pick(blocks)()
            taps.append(self.x)
        outputs = [self.pick(taps), self.x, self.classifier()]
        self.model = self.net.model(*dict.fromkeys(outputs))

    def pick(self, choices):
        return choices[self.net.rng.integers(len(choices))]

    def image(self, batch, height, width):
        return self.net.random(batch, self.input_channels, height, width)

    def conv(self, channels, kernel=(1, 1), group=1, stride=1, dilation=1, centred=True):
        reach = [(size - 1) * dilation for size in kernel]
        before = [size // 2 if centred else self.pick(range(size + 1)) for size in reach]
        pads = before + [size - start for size, start in zip(reach, before, strict=True)]
        padding = {"pads": pads}
        if not centred and dilation == 1 and self.pick([False, False, True]):
            padding = {"auto_pad": self.pick(["SAME_UPPER", "SAME_LOWER"])}
        weights = self.net.weights(channels, self.channels // group, *kernel)
        bias = self.pick([[], [self.net.random(channels)]])
        window = {"strides": [stride] * 2, "dilations": [dilation] * 2, **padding}
        self.x = self.net.Conv(self.x, weights, *bias, group=group, **window)
        self.channels = channels

    def any_conv(self, channels, group):
        kernel = self.pick([(1, 1), (3, 3), (3, 3), (5, 5), (2, 2), (1, 3), (4, 1)])
        stride, dilation = self.pick([(1, 1), (1, 1), (2, 1), (1, 2), (3, 1)])
        self.conv(channels, kernel, group, stride, dilation, centred=False)
        self.pick([self.activation, self.batch_norm, lambda: None])()

    def dense(self):
        self.any_conv(self.pick(CHANNELS), group=1)

    def narrow_groups(self):
        self.conv(self.pick([16, 24, 40]))
        group = self.channels // self.pick([4, 8])
        self.conv(self.channels, (3, 3), group, self.pick([1, 2]))

    def grouped(self):
        group = self.pick([2, 3, 4])
        self.conv(group * self.pick([2, 3, 8]))
        self.any_conv(group * self.pick([1, 3, 8]), group)

    def depthwise(self):
        multiplier = self.pick([1, 1, 2, 3]) if self.channels < 20 else 1
        self.any_conv(self.channels * multiplier, group=self.channels)

    def inverted_residual(self):
        shortcut, channels, stride = self.x, self.channels, self.pick([1, 1, 2])
        self.conv(self.pick([16, 30, 48]))
        self.activation()
        self.conv(self.channels, self.pick([(3, 3), (5, 5)]), self.channels, stride)
        self.activation()
        self.conv(channels)
        if stride == 1:
            self.x = self.net.Add(self.x, shortcut)

    def pool(self):
        window = {"kernel_shape": [3, 3], "pads": [1] * 4, "strides": [self.pick([1, 2])] * 2}
        window["ceil_mode"] = self.pick([0, 1])
        if self.pick([False, True]):
            self.x = self.net.MaxPool(self.x, **window)
        else:
            self.x = self.net.AveragePool(self.x, count_include_pad=self.pick([0, 1]), **window)

    def batch_norm(self):
        scale, bias, mean, spread = (self.net.random(self.channels) for _ in range(4))
        self.x = self.net.BatchNormalization(self.x, scale, bias, mean, spread**2 + 0.5)

    def activation(self):
        net, x = self.net, self.x
        self.x = self.pick(
            [
                lambda: net.Relu(x),
                lambda: net.Clip(x, 0.0, 6.0),
                lambda: net.Sigmoid(x),
                lambda: net.Tanh(x),
                lambda: net.HardSigmoid(x),
                lambda: net.HardSwish(x),
                lambda: net.LeakyRelu(x, alpha=0.1),
                lambda: net.PRelu(x, net.random(self.channels, 1, 1)),
                lambda: net.Mul(x, net.Sigmoid(x)),
                lambda: net.Div(net.Mul(x, net.Clip(net.Add(x, 3.0), 0.0, 6.0)), 6.0),
                lambda: net.Mul(net.Mul(x, net.Add(net.Erf(net.Div(x, 2**0.5)), 1.0)), 0.5),
            ]
        )()

    def squeeze_and_excite(self):
        features, channels = self.x, self.channels
        self.x = self.net.GlobalAveragePool(features)
        self.conv(self.pick(CHANNELS))
        self.activation()
        self.conv(channels)
        self.x = self.net.Mul(features, self.net.HardSigmoid(self.x))

    def branches(self):
        left, right = self.pick(CHANNELS), self.pick(CHANNELS)
        self.conv(left + right)
        kept, self.x = self.net.Split(self.x, [left, right], axis=1, outputs=2)
        self.channels = right
        self.conv(self.pick(CHANNELS), (3, 3))
        self.x = self.net.Concat(*self.pick([(kept, self.x), (self.x, kept)]), axis=1)
        self.channels += left

    def shuffle(self):
        net, group, members = self.net, self.pick([2, 3]), self.pick([3, 8, 11])
        self.conv(group * members)
        sizes = net.Shape(self.x)
        batch, plane = net.Slice(sizes, [0], [1]), net.Slice(sizes, [2], [4])
        grouped = net.Reshape(self.x, net.Concat(batch, [group, members], plane, axis=0))
        self.x = net.Reshape(net.Transpose(grouped, perm=[0, 2, 1, 3, 4]), sizes)

    def upsample(self):
        self.conv(self.pick(CHANNELS), (3, 3), stride=2)
        mode = self.pick(["nearest", "linear", "transposed"])
        if mode == "transposed":
            channels, size = self.pick(CHANNELS), self.pick([2, 3, 4])
            weights = self.net.weights(self.channels, channels, size, size)
            pads = [(size - 1) // 2] * 4
            self.x = self.net.ConvTranspose(self.x, weights, strides=[2, 2], pads=pads)
            self.channels = channels
        else:
            self.x = self.net.Resize(self.x, "", [1.0, 1.0, 2.0, 2.0], mode=mode)

    def pad(self):
        top, left, bottom, right = (self.pick([0, 1, 2]) for _ in range(4))
        pads = [0, 0, top, left, 0, 0, bottom, right]
        self.x = self.net.Pad(self.x, pads, mode=self.pick(["constant", "edge"]))

    def channel_softmax(self):
        self.x = self.net.Softmax(self.x, axis=1)

    def classifier(self):
        net, classes = self.net, self.pick(CHANNELS)
        features = net.Flatten(self.pick([net.GlobalAveragePool, net.GlobalMaxPool])(self.x))
        weights = net.weights(classes, self.channels)
        return net.Gemm(features, weights, net.random(classes), transB=1)


@pytest.mark.parametrize("seed", range(60))
def test_fixed_shapes_on_every_backend_and_thread_count(dunnock, seed):
    network = RandomNetwork(seed)
    size = network.pick([(1, 1), (1, 9), (7, 5), (14, 14), (23, 30), (56, 41)])
    inputs = [network.image(network.pick([1, 1, 2]), *size)]
    expected = reference(network.model, inputs)
    shape = "x".join(map(str, inputs[0].shape))
    converted = dunnock.convert(save(dunnock, network.model), "--shape", shape)
    backends = dunnock.backends(converted, inputs)
    assert "portable" in backends
    for backend in backends:
        serial = dunnock.run(converted, inputs, "--backend", backend, "--threads", 1)
        assert_matches(serial, expected)
        threads = network.pick([2, 3])
        parallel = dunnock.run(converted, inputs, "--backend", backend, "--threads", threads)
        for one, many in zip(serial, parallel, strict=True):
            np.testing.assert_array_equal(one, many)


@pytest.mark.parametrize("seed", range(100, 130))
def test_one_ranged_file_serves_every_size(dunnock, seed):
    network = RandomNetwork(seed)
    shape = f"1..2x{network.input_channels}x1..40x1..33"
    converted = dunnock.convert(save(dunnock, network.model), "--shape", shape)
    between = (1, network.pick(range(2, 40)), network.pick(range(2, 33)))
    for size in [(1, 1, 1), between, (2, 40, 33)]:
        inputs = [network.image(*size)]
        outputs = dunnock.run(converted, inputs, "--threads", network.pick([1, 2, 3]))
        assert_matches(outputs, reference(network.model, inputs))


@pytest.mark.parametrize("seed", range(200, 215))
def test_chains_do_not_change_results(dunnock, seed):
    network = RandomNetwork(seed)
    inputs = [network.image(1, 96, 75)]
    convert = [save(dunnock, network.model), "--shape", f"1x{network.input_channels}x96x75"]
    chained = dunnock.run(dunnock.convert(*convert), inputs)
    assert_matches(chained, dunnock.run(dunnock.convert(*convert, "--no-chains"), inputs))
    assert_matches(chained, reference(network.model, inputs))
