"""Operations on volumes and regions, and noise, against NumPy."""

import itertools

import numpy as np
import pytest
from conftest import assert_matches
from numpy.lib.stride_tricks import sliding_window_view
from paddle_files import Program

VOLUME_AXES = (2, 3, 4)


def noise(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def result(dunnock, inputs, build):
    program = Program()
    output = build(program, *(program.input(*x.shape) for x in inputs))
    path = dunnock.path(".json")
    path.write_text(program.text(output))
    return dunnock.run(path, inputs)


@pytest.mark.parametrize("cpu", ["host", "cortex-a7", "cortex-a53"])
def test_a_volume_is_convolved(dunnock, cpu):
    def build(p, x, weights):
        return p.conv3d(x, weights, strides=[2, 1, 2], paddings=[1, 0, 2], dilations=[1, 1, 1])

    x = noise(2, 3, 5, 7, 6)
    weights = noise(4, 3, 3, 2, 3)
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (0, 0), (2, 2)])
    windows = sliding_window_view(padded, (3, 2, 3), VOLUME_AXES)[:, :, ::2, :, ::2]
    expected = np.einsum("ncdhwijk,mcijk->nmdhw", windows, weights)
    assert_matches(result(dunnock.on(cpu), [x, weights], build), [expected])


@pytest.mark.parametrize(("kind", "reduce"), [("max", np.max), ("avg", np.mean)])
def test_a_volume_is_pooled(dunnock, kind, reduce):
    def build(p, x):
        return p.pool3d(x, kernel_size=[2, 3, 2], strides=[2, 2, 2], pooling_type=kind)

    x = noise(2, 3, 5, 7, 6)
    windows = sliding_window_view(x, (2, 3, 2), VOLUME_AXES)[:, :, ::2, ::2, ::2]
    assert_matches(result(dunnock, [x], build), [reduce(windows, (5, 6, 7))])


def test_adaptive_cells_of_a_volume_overlap(dunnock):
    def build(p, x):
        return p.pool3d(x, kernel_size=[2, 1, 2], pooling_type="avg", adaptive=True)

    x = noise(1, 2, 5, 3, 4)
    expected = np.empty((1, 2, 2, 1, 2), np.float32)
    for i, k in itertools.product([0, 1], repeat=2):
        cell = x[:, :, 2 * i : 2 * i + 3, :, 2 * k : 2 * k + 2]
        expected[:, :, i, 0, k] = cell.mean(VOLUME_AXES)
    assert_matches(result(dunnock, [x], build), [expected])


def test_unpooling_puts_each_value_at_its_index(dunnock):
    def build(p, x, indices):
        indices = p.cast(indices, dtype="int32")
        return p.unpool(x, indices, p.integers(2, 4), ksize=[2, 2], strides=[2, 2], padding=[0, 0])

    outputs = result(dunnock, [np.float32([[[[7, 8]]]]), np.float32([[[[5, 2]]]])], build)
    assert_matches(outputs, [np.float32([[[[0, 0, 8, 0], [0, 7, 0, 0]]]])])


def test_regions_come_image_by_image(dunnock):
    def build(p, x, boxes, counts):
        return p.roi_align(x, boxes, p.cast(counts, dtype="int32"), aligned=True)

    x = np.float32([10, 20, 30]).reshape(3, 1, 1, 1) + np.zeros((4, 4), np.float32)
    boxes = np.float32([[1, 1, 3, 3]] * 3)
    outputs = result(dunnock, [x, boxes, np.float32([1, 0, 2])], build)
    assert_matches(outputs, [np.float32([10, 30, 30]).reshape(3, 1, 1, 1)])


def test_a_deformable_convolution_reads_at_its_offsets(dunnock):
    def build(p, x, offsets, weights, mask):
        return p.deformable_conv(x, offsets, weights, mask, deformable_groups=1, groups=1)

    x = noise(1, 1, 3, 4)
    one_row_down = np.float32([1, 0]).reshape(1, 2, 1, 1) + np.zeros((3, 4), np.float32)
    inputs = [x, one_row_down, np.float32([[[[2]]]]), np.full_like(x, 0.25)]
    expected = np.pad(x[:, :, 1:], [(0, 0), (0, 0), (0, 1), (0, 0)]) / 2
    assert_matches(result(dunnock, inputs, build), [expected])


@pytest.mark.parametrize(
    ("draw", "deviation"),
    [
        (lambda p, shape: p.gaussian(shape, mean=1.0, std=2.0, dtype="float32"), 2),
        (lambda p, shape: p.uniform(shape, p.number(-1.0), p.number(3.0)), 4 / 12**0.5),
    ],
    ids=["gaussian", "uniform"],
)
def test_noise_has_its_mean_and_deviation(dunnock, draw, deviation):
    zeros = np.zeros(10_000, np.float32)
    [drawn] = result(dunnock, [zeros], lambda p, x: p.add(x, draw(p, p.integers(len(zeros)))))
    assert drawn.mean() == pytest.approx(1, abs=0.1)
    assert drawn.std() == pytest.approx(deviation, abs=0.1)


def test_an_operation_that_gives_nothing_is_left_out(dunnock):
    def build(p, x):
        p.shadow_output(x)
        p.operations[-1]["O"] = []
        return p.relu(x)

    x = noise(2, 3)
    assert_matches(result(dunnock, [x], build), [np.maximum(x, 0)])
