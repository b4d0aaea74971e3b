"""A graph's convolutions and matrix products in 8-bit integers. All else stays in floating point.

Each input channel has a range of its own, which is folded into the weights. Weights have a scale for each output
channel, and 7 bits, so that the sums cannot saturate on a CPU without VNNI and every CPU runs the same network.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from colpo_core.networks.graphs import Graph
from colpo_core.networks.openvino_library import CORE, ops, ov
from colpo_core.networks.weights import Range

_LARGEST_WEIGHT, _LARGEST_INPUT = 63, 255
_FEWEST_CHANNELS = 16  # a layer that reads fewer, such as the photo's three, gains nothing
_QUIETEST = 1 / 10  # of the loudest channel: one that is quieter here may be loud on other photos


def measure_ranges(graph: Graph, pixels: np.ndarray) -> tuple[Range, ...]:
    """What each layer takes in on these images."""
    model, matrices = graph.copy()
    layers, results = dict(_layers(matrices)), []
    for layer in layers.values():
        x = layer.input_value(0)
        axes = [axis for axis in range(len(x.shape)) if axis != _channel_axis(layer)]
        results += [reduce(x, axes).output(0) for reduce in (ops.reduce_min, ops.reduce_max, ops.reduce_mean)]
    compiled = CORE.compile_model(graph.filled(model, results), "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    found = [np.stack(each) for each in zip(*(compiled(image[None]).to_tuple() for image in pixels), strict=True)]
    return tuple(
        _widened(name, lows.min(0), highs.max(0), means.mean(0))
        for (name, layer), lows, highs, means in zip(layers.items(), found[::3], found[1::3], found[2::3], strict=True)
        if lows.min() >= 0 or not _is_padded(layer)  # padding has to stand for zero
    )


def quantise(graph: Graph, matrices: dict[str, ov.Node], ranges: Sequence[Range]) -> None:
    """Rewrite the layers of a copy of the graph, in the form that OpenVINO compiles to integer kernels."""
    layers = dict(_layers(matrices))
    for name, *measured in ranges:
        layer, (lows, highs, means) = layers[name], (np.array(one, np.float32) for one in measured)
        x, steps = layer.input_value(0), (highs - lows) / _LARGEST_INPUT
        by_channel = np.where(np.arange(len(x.shape)) == _channel_axis(layer), -1, 1)
        limits = lows.reshape(by_channel), highs.reshape(by_channel), np.float32(0), np.float32(_LARGEST_INPUT)
        integers, scales, bias = _rounded(graph.matrices[name], steps, lows, means)
        y = _in_integers(layer, ops.fake_quantize(x, *limits, _LARGEST_INPUT + 1), integers, scales, bias)
        layer.output(0).replace(y.output(0))


def _rounded(weight: np.ndarray, steps: np.ndarray, lows: np.ndarray, means: np.ndarray) -> tuple[np.ndarray, ...]:
    """Integer weights, their scales, and the bias that makes the output exact at the mean input."""
    flat, cells = weight.reshape(len(weight), -1), weight[0, 0].size
    scaled = flat * steps.repeat(cells)
    scales = np.abs(scaled).max(1).clip(min=1e-30) / _LARGEST_WEIGHT
    integers = np.rint(np.divide(scaled, scales[:, None], out=scaled), out=scaled)
    bias = flat @ means.repeat(cells) - integers @ ((means - lows) / steps).repeat(cells) * scales
    return integers.astype(np.int8).reshape(weight.shape), scales, bias


def _in_integers(layer: ov.Node, x: ov.Node, integers: np.ndarray, scales: np.ndarray, bias: np.ndarray) -> ov.Node:
    """A linear layer becomes a convolution too. Without VNNI, OpenVINO's integer matrix product is half as fast."""
    rank = len(x.shape)
    ones, zeros = [1] * (rank - 2), [0] * (rank - 2)
    if _is_convolution(layer):
        geometry = [layer.get_attributes()[name] for name in ("strides", "pads_begin", "pads_end", "dilations")]
    else:
        x, geometry = ops.transpose(x, [0, rank - 1, *range(1, rank - 1)]), [ones, zeros, zeros, ones]
        integers = integers.reshape(*integers.shape, *ones)
    weight = ops.multiply(ops.convert(integers, "f32"), scales.reshape(-1, 1, *ones))
    y = ops.add(ops.convolution(x, weight, *geometry), bias.reshape(1, -1, *ones))
    return y if _is_convolution(layer) else ops.transpose(y, [0, *range(2, rank), 1])


def _layers(matrices: dict[str, ov.Node]) -> Iterator[tuple[str, ov.Node]]:
    """The plain convolutions, and the linear layers that run at each position, by name."""
    for name, matrix in matrices.items():
        readers = list(matrix.output(0).get_target_inputs())
        if len(readers) == 1 and readers[0].get_index() == 1 and matrix.shape[1] >= _FEWEST_CHANNELS:
            layer = readers[0].get_node()
            is_linear = layer.get_type_name() == "MatMul" and layer.get_attributes()["transpose_b"]
            if _is_convolution(layer) or (is_linear and len(layer.shape) in (3, 4)):
                yield name, layer


def _channel_axis(layer: ov.Node) -> int:
    return 1 if _is_convolution(layer) else len(layer.shape) - 1


def _is_convolution(layer: ov.Node) -> bool:
    return layer.get_type_name() == "Convolution"


def _is_padded(layer: ov.Node) -> bool:
    return _is_convolution(layer) and any(layer.get_attributes()["pads_begin"] + layer.get_attributes()["pads_end"])


def _widened(name: str, lows: np.ndarray, highs: np.ndarray, means: np.ndarray) -> Range:
    """The root shares the channels' inequality between the inputs and the weights, as SmoothQuant does."""
    lows, highs = lows.clip(max=0), highs.clip(min=1e-6)
    spans = highs - lows
    added = spans.max() * np.sqrt((spans / spans.max()).clip(min=_QUIETEST)) - spans
    below = lows.min() / (lows.min() - highs.max())  # nothing after a ReLU, and little after a GELU
    return Range(name, *(_short(one) for one in (lows - below * added, highs + (1 - below) * added, means)))


def _short(values: np.ndarray) -> tuple[float, ...]:
    return tuple(float(f"{value:.4g}") for value in values.tolist())
