"""Each kind of head gives its results in the pixels of the source picture."""

import io
import json
import subprocess
import zipfile

import numpy as np
import pytest
from conftest import CORES, PROGRAM, ROOT, Refused
from detectors import NAMES, anchors, answering, detections, dnk, finished, metadata, photo
from PIL import Image
from pytest import approx
from tflite_models import Grid, Net, litert, options, with_metadata

SSD = ROOT / "models/coco_ssd_mobilenet_v1.tflite"
LANTERN = {"index": 1, "label": NAMES[1], "score": 0.75, "box": [44, 22, 84, 42]}
RAW = [32, 32, 20, 10, 0, 0.75]
FINISHED = [22, 27, 42, 37, 0.75, 1]


@pytest.mark.parametrize(
    ("answer", "changes"),
    [
        (anchors(RAW, [33, 32, 20, 10, 0.5, 0.6]), {}),
        (anchors(RAW).transpose(0, 2, 1)[..., [0, 1, 2, 3, 4, 5, 4]], {"names": NAMES | {2: "c"}}),
        (finished(FINISHED), {"end2end": True}),
        (finished(FINISHED), {"args": {"nms": True}}),
    ],
)
def test_boxes(dunnock, answer, changes):
    source = answering(dunnock, metadata(**changes), answer)
    assert detections(dunnock, source) == detections(dunnock, dunnock.convert(source)) == [LANTERN]
    assert detections(dunnock, source, "--confidence", 0.75) == []
    [stretched] = detections(dunnock, dunnock.convert(source), "--fit", "stretch")
    assert stretched["box"] == [44, 27, 84, 37]
    [cropped] = detections(dunnock, source, "--crop", 0.5)
    assert cropped["box"] == [59, 29.5, 69, 34.5]


@pytest.mark.parametrize("cpu", ["host", *list(CORES)[:2]])
@pytest.mark.parametrize(("confidence", "iou"), [(0.01, 0.1), (0.01, 0.9), (0.9, 0.3)])
def test_suppression_is_greedy_by_class_and_stops_at_300(dunnock, cpu, confidence, iou):
    rng = np.random.default_rng(0)
    rows = np.float32(np.c_[rng.uniform(12, 52, (900, 2)), rng.uniform(4, 20, (900, 2))])
    scores = np.float32(rng.integers(0, 256, (900, 2)) / 256)
    corners = np.c_[rows[:, :2] - rows[:, 2:] / 2, rows[:, :2] + rows[:, 2:] / 2]
    best, classes, areas, kept = scores.max(1), scores.argmax(1), rows[:, 2] * rows[:, 3], []
    for row in np.argsort(-best, kind="stable")[: np.sum(best > confidence)]:
        rivals = [other for other in kept if classes[other] == classes[row]]
        near = np.maximum(corners[rivals, :2], corners[row, :2])
        shared = (np.minimum(corners[rivals, 2:], corners[row, 2:]) - near).clip(0).prod(1)
        if not (shared / (areas[rivals] + areas[row] - shared) > iou).any():
            kept.append(row)
    model = dunnock.convert(answering(dunnock, metadata(), np.c_[rows, scores].T[None]))
    flags = ["--confidence", confidence, "--iou", iou]
    found = detections(dunnock.on(cpu), model, *flags, size=(64, 64))
    assert [entry["index"] for entry in found] == classes[kept[:300]].tolist()
    np.testing.assert_allclose([entry["box"] for entry in found], corners[kept[:300]], atol=1e-4)


@pytest.mark.parametrize("each", [2, 3])
@pytest.mark.parametrize(("head", "row"), [(anchors, RAW), (finished, FINISHED)])
def test_keypoints(dunnock, each, head, row):
    joints = np.array([[30, 20, 0.5], [70, 2, 0.25]])[:, :each]
    said = metadata("pose", kpt_shape=[2, each], end2end=head is finished)
    model = answering(dunnock, said, head([*row, *joints.flat]))
    scores = [0.5, 0.25] if each == 3 else [1, 1]
    keypoints = [[60, 8, scores[0]], [128, 0, scores[1]]]
    assert detections(dunnock, model) == [LANTERN | {"keypoints": keypoints}]
    assert detections(dunnock, model, "--task", "detect") == [LANTERN]


def test_oriented_boxes_are_suppressed_by_their_turned_shapes(dunnock):
    turns = [(0.75, 0.5), (0.625, 0.55), (0.5, 2)]
    rows = [[4, 32, 40, 4, 0, score, angle] for score, angle in turns]
    found = detections(dunnock, answering(dunnock, metadata("obb"), anchors(*rows)))
    assert [(entry["score"], entry["angle"]) for entry in found] == [turns[0], turns[2]]
    assert found[0]["box"] == [-32, 28, 48, 36]


def test_masks_are_cut_to_their_boxes_and_blank_ones_are_dropped(dunnock):
    # The first prototype is positive to the right of 30 in the input, and the second below 32.
    ramp = np.broadcast_to(np.arange(16.0), (16, 16))
    prototypes = np.stack([ramp - 7, ramp.T - 7.5])[None]
    rows = [[*RAW, 1, 0], [10, 24, 8, 8, 0.7, 0, 0, 1], [32, 32, 20, 10, 0.6, 0, 0, 1]]
    model = answering(dunnock, metadata("segment"), anchors(*rows), prototypes)
    (folder := dunnock.path()).mkdir()
    (folder / "mask_2.png").touch()
    assert len(detections(dunnock, model, "--output-dir", folder)) == 2
    expected = np.zeros((2, 64, 128), np.uint8)
    expected[0, 22:42, 60:84] = expected[1, 32:42, 44:84] = 255
    masks = [np.asarray(Image.open(file)) for file in sorted(folder.glob("mask_*.png"))]
    np.testing.assert_array_equal(masks, expected)


@pytest.mark.parametrize("form", ["indices", "first", "last"])
def test_class_maps(dunnock, form):
    classes = np.zeros((16, 16), np.int64)
    classes[:, 4:], classes[8:, 12:] = 1, 4
    scores = np.eye(5)[classes][None]
    answer = {"indices": classes[None], "first": scores.transpose(0, 3, 1, 2), "last": scores}
    shape = (1, 32, 32, 3) if form == "last" else (1, 3, 32, 32)
    model, folder = answering(dunnock, None, answer[form], shape=shape), dunnock.path()
    flags = ["--task", "semantic", "--output-dir", folder, "--json"]
    report = json.loads(dunnock.call("run", model, photo(dunnock, (64, 32)), *flags))
    wrong = np.asarray(Image.open(folder / "classes.png")) != np.kron(classes, np.ones((2, 4)))
    # Interpolated scores round off the one corner.
    assert np.argwhere(wrong).tolist() == ([] if form == "indices" else [[16, 48]])
    assert [entry["index"] for entry in report["classes"]] == [1, 0, 4]
    assert report["classes"][1]["share"] == 0.25


def test_movenet(dunnock):
    joints = np.float32([[0.25 + joint / 32, joint / 16, 0.5] for joint in range(17)])
    model = answering(dunnock, None, joints[None, None], shape=(1, 64, 64, 3))
    [person] = detections(dunnock, model, "--task", "pose")
    assert (person["label"], person["score"], person["box"]) == ("person", 0.5, [0, 0, 128, 64])
    assert person["keypoints"] == [[8 * joint, 4 * joint, 0.5] for joint in range(17)]
    crowd = np.zeros((1, 6, 56), np.float32)
    crowd[0, 2] = [*joints.flat, 0.25, 0.5, 0.5, 1, 0.75]
    model = answering(dunnock, None, crowd, shape=(1, 64, 64, 3))
    assert detections(dunnock, model, "--task", "pose") == [
        person | {"score": 0.75, "box": [64, 0, 128, 32]}
    ]


@pytest.mark.parametrize("dtype", ["float32", "int8"])
@pytest.mark.parametrize(("name", "spell"), [("metadata.json", json.dumps), ("temp_meta.txt", str)])
def test_ultralytics_in_tflite(dunnock, dtype, name, spell):
    net, head = Net(), anchors([0.5, 0.5, 20 / 64, 10 / 64, 0, 0.75])
    mean = [net.input(np.zeros((1, 64, 64, 3), np.float32)), net.ints([0, 1, 2, 3])]
    nothing = net.op("MEAN", mean, options("Reducer"))
    nothing = net.op("MUL", [nothing, net.constant(np.float32([0]))], options("Mul"))
    result = net.op("ADD", [nothing, net.constant(head)], options("Add"), shape=head.shape)
    if dtype == "int8":
        result = net.op("QUANTIZE", [result], dtype=dtype, grid=Grid(1 / 256, -128))
    with zipfile.ZipFile(file := io.BytesIO(net.finish(result)), "a", zipfile.ZIP_DEFLATED) as end:
        end.writestr(name, spell(metadata()))
    (source := dunnock.path(".tflite")).write_bytes(file.getvalue())
    assert detections(dunnock, source) == [LANTERN]


def test_a_trained_ssd_describes_itself_and_agrees_with_litert(dunnock):
    picture = Image.open(ROOT / "models/coffee.jpg")
    pixels = np.asarray(picture.resize((300, 300), Image.Resampling.BILINEAR))
    boxes, classes, scores, _ = litert(SSD.read_bytes(), [pixels[None]])[0]
    command = [PROGRAM, "run", SSD, ROOT / "models/coffee.jpg", "--json"]
    done = subprocess.run(command, capture_output=True, check=True)
    best = json.loads(done.stdout)["detections"][0]
    assert (best["label"], best["index"], done.stderr) == ("cup", classes[0, 0], b"")
    assert best["score"] == approx(scores[0, 0], abs=0.05)
    assert best["box"] == approx(boxes[0, 0, [1, 0, 3, 2]] * (picture.size * 2), abs=6)
    (labels := dunnock.path(".txt")).write_text("thing\n" * 80)
    with pytest.raises(Refused, match=r"80 labels.* 90 classes"):
        dunnock.convert(SSD, "--labels", labels)


def test_tflite_metadata_gives_the_mean_the_std_and_packed_labels(dunnock):
    # Its scores are the normalised green and blue: the mean is 51, and the std 255.
    source = ROOT / "tests/tflite/described.tflite"
    best = detections(dunnock, source, size=np.full((8, 8, 3), (51, 255, 51), np.uint8))[0]
    assert (best["label"], best["score"]) == ("ant", approx(0.8))


def test_tflite_labels_of_a_minor_output_do_not_stop_a_model(dunnock):
    net, picture = Net(), np.ones((1, 4, 4, 3), np.float32)
    landmarks = net.op("RESHAPE", [net.input(picture), net.ints([1, 48])])
    side = net.op("MEAN", [landmarks, net.ints([1])], options("Reducer", keepDims=True))
    (source := dunnock.path(".tflite")).write_bytes(with_metadata(net, landmarks, side))
    converted = dunnock.convert(source)
    assert [output.shape for output in dunnock.run(converted, [picture])] == [(1, 48), (1, 1)]
    assert dnk.Model(converted).labels == ()


@pytest.mark.parametrize(
    ("said", "answer"),
    [
        (None, anchors(RAW)),
        (metadata(), anchors([*RAW, 0]).transpose(0, 2, 1)),
        (metadata(head="RTDETRDecoder"), finished(FINISHED)),
        (metadata("depth"), anchors(RAW)),
    ],
)
def test_an_unknown_head_is_not_guessed(dunnock, said, answer):
    command = [PROGRAM, "run", answering(dunnock, said, answer), photo(dunnock), "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert list(json.loads(done.stdout)) == ["outputs"] and "--task" in done.stderr
    assert ("RGB from 0 to 1 is assumed" in done.stderr) == (said is None)


def test_a_task_can_be_named_but_must_fit(dunnock):
    source, unnamed = answering(dunnock, None, anchors(RAW)), [LANTERN | {"label": None}]
    assert detections(dunnock, dunnock.convert(source, "--task", "detect")) == unnamed
    assert detections(dunnock, dunnock.convert(source), "--task", "detect") == unnamed
    with pytest.raises(Refused, match=r"1x6x84.*--task segment"):
        dunnock.convert(source, "--task", "segment")


@pytest.mark.parametrize("column", [0, 4, 5])
def test_nan_is_an_error_and_not_an_empty_picture(dunnock, column):
    row = [*RAW[:column], np.nan, *RAW[column + 1 :]]
    with pytest.raises(Refused, match="NaN"):
        detections(dunnock, answering(dunnock, metadata(), anchors(row)))


def test_drawing_marks_the_box_and_its_label_and_leaves_the_rest(dunnock):
    model, drawn = answering(dunnock, metadata(), anchors(RAW)), dunnock.path(".png")
    detections(dunnock, model, "--draw", drawn, size=(640, 320))
    pixels = np.asarray(Image.open(drawn))
    changed = (pixels != 128).any(2)
    assert changed[110:210, [220, 420]].all() and changed[[110, 210], 220:420].all()
    assert not changed[113:208, 223:418].any() and not changed[213:].any()
    assert 100 < (pixels[90:110] == 0).all(2).sum() < 1500
